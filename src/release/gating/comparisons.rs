//! Which checkpoints are waiting to be compared.

use std::collections::BTreeMap;

use super::verdicts::Verdicts;
use crate::model::*;
use crate::release::routing::LiveRouting;
use crate::store::Store;

/// Two checkpoints to compare.
pub(super) struct Comparison {
    pub candidate: Checkpoint,
    pub incumbent: Option<CheckpointId>,
    /// Whether the candidate is live already, and the agent has changed.
    pub is_recheck: bool,
}

impl Comparison {
    pub fn inputs(&self, verdicts: Verdicts) -> anyhow::Result<String> {
        verdicts.inputs(&self.candidate.target, self.incumbent.as_ref(), self.is_recheck)
    }

    /// If its inputs have not changed.
    pub fn earlier_verdict(&self, verdicts: Verdicts) -> anyhow::Result<Option<Verdict>> {
        let inputs = self.inputs(verdicts)?;
        Ok(verdicts.store.get::<Verdict>(&self.candidate.id)?.filter(|verdict| verdict.inputs == inputs))
    }
}

/// The live checkpoints that have not passed under their agent's present version.
pub(super) fn rechecks(store: &Store, routing: &LiveRouting) -> anyhow::Result<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    for mut route in routing.routes() {
        let Some(candidate) = route.checkpoint.map(|id| store.get::<Checkpoint>(id)).transpose()?.flatten()
        else {
            continue;
        };
        let (version, is_open) = match store.get::<Verdict>(&candidate.id)? {
            Some(it) => (it.version.clone(), it.is_recheck && !it.shows_no_harm()),
            None => (candidate.version.clone(), false),
        };
        if is_open || version != store.current_versions()?.remove(&route.target.agent) {
            comparisons.push(Comparison { candidate, incumbent: route.replaced.pop(), is_recheck: true });
        }
    }
    Ok(comparisons)
}

/// An undecided candidate stays one, since its test may be read again when there are more tasks.
pub(super) fn candidates(verdicts: Verdicts, routing: &LiveRouting) -> anyhow::Result<Vec<Comparison>> {
    let checkpoints = verdicts.store.candidates()?;
    let newest: BTreeMap<_, _> = checkpoints.into_iter().map(|it| (it.target.clone(), it)).collect();
    let mut comparisons = Vec::new();
    let mut declined = Vec::new();
    for release in verdicts.store.all::<Release>() {
        declined.extend(Some(release?).filter(|it| it.step == Step::Decline).and_then(|it| it.checkpoint));
    }
    for (target, candidate) in newest {
        let route = routing.route(&target);
        let has_served = route.checkpoint.iter().chain(&route.replaced).any(|id| *id == candidate.id);
        if has_served || candidate.rolled_back || declined.contains(&candidate.id) || route.trial.is_some() {
            continue;
        }
        let comparison = Comparison { candidate, incumbent: route.checkpoint, is_recheck: false };
        let is_done = |it: Verdict| {
            let is_exported = it.trace_id.is_some() || !crate::telemetry::is_exporting();
            it.is_final() && it.evidence.verdict == Decision::Reject && is_exported
        };
        // An eval set that cannot be read fails this comparison later, and no other.
        if !comparison.earlier_verdict(verdicts).is_ok_and(|verdict| verdict.is_some_and(is_done)) {
            comparisons.push(comparison);
        }
    }
    Ok(comparisons)
}

/// The pilots that are trained, and have not been read.
pub(super) fn pilots(store: &Store) -> anyhow::Result<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    for candidate in store.all::<Checkpoint>() {
        let candidate = candidate?;
        if candidate.is_pilot && store.get::<Pilot>(&candidate.batch)?.is_none() {
            comparisons.push(Comparison {
                incumbent: candidate.parent.clone(),
                candidate,
                is_recheck: false,
            });
        }
    }
    Ok(comparisons)
}

/// Each target's newest checkpoint, unless it has been released or declined.
pub fn unreleased(store: &Store, routing: &LiveRouting) -> anyhow::Result<Vec<(Checkpoint, Route)>> {
    let newest = store.candidates()?.into_iter().map(|it| (it.target.clone(), it));
    let mut newest = BTreeMap::from_iter(newest);
    for release in store.all::<Release>() {
        let Release { checkpoint, step, .. } = release?;
        newest.retain(|_, it| step == Step::Approve || Some(&it.id) != checkpoint.as_ref());
    }
    let routed = newest.into_iter().map(|(target, it)| (it, routing.route(&target)));
    Ok(routed.filter(|(_, route)| route.trial.is_none()).collect())
}
