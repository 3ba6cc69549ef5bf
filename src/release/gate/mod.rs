//! The job that takes each target's newest checkpoint through the gates, and its live one when the agent
//! has changed.

mod audit;
mod behaviour;
mod eval_sets;
mod exam;
mod paper;
mod pilot;
mod sanity;
mod scores;
mod standing;

use std::collections::BTreeMap;

use exam::Exam;
pub use standing::standing_verdict;

use super::{Releases, trace};
use crate::env::{Forecast, Sampler};
use crate::learn::Learner;
use crate::model::*;

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub releases: Releases<'a>,
    pub learner: Learner<'a>,
    pub sampler: &'a Sampler<'a>,
}

/// Two checkpoints to compare.
struct Contest {
    candidate: Checkpoint,
    incumbent: Option<CheckpointId>,
    is_recheck: bool,
}

impl Gate<'_> {
    pub async fn run(self, run: &RunId) -> anyhow::Result<String> {
        let Releases { store, routing, .. } = self.releases;
        routing.settle(store)?;
        let (mut notes, mut has_failed) = (Vec::new(), false);
        // A recheck can change what is live, and so what a candidate must beat.
        for contests in [Self::rechecks, Self::candidates, Self::pilots] {
            for contest in contests(self)? {
                // One agent's trouble must not keep the others from their verdicts.
                let note = self.decide(&contest, run).await.inspect_err(|_| has_failed = true);
                notes.push(format!(
                    "{}: {}",
                    contest.candidate.id,
                    note.unwrap_or_else(|error| format!("{error:#}"))
                ));
            }
        }
        for LiveTrial { checkpoint, .. } in routing.routes().into_iter().filter_map(|route| route.trial) {
            if !notes.iter().any(|note| note.starts_with(checkpoint.as_ref())) {
                notes.push(format!(
                    "{checkpoint} is on trial, and any newer checkpoint waits for that to end"
                ));
            }
        }
        notes.extend(self.sampler.failure().map(Into::into));
        anyhow::ensure!(!has_failed, "{}", notes.join("; "));
        Ok(if notes.is_empty() { "no checkpoint is waiting for a verdict".into() } else { notes.join("; ") })
    }

    /// The most that it would take. It takes less when the evidence is clear early.
    pub fn forecast(self) -> anyhow::Result<Forecast> {
        let mut forecast = Forecast::default();
        for contest in self.rechecks()?.into_iter().chain(self.candidates()?).chain(self.pilots()?) {
            if !self.earlier_verdict(&contest)?.is_some_and(|verdict| verdict.is_final()) {
                Exam::new(self, &contest)?.forecast(&mut forecast)?;
            }
        }
        Ok(forecast)
    }

    /// The live checkpoints that have not passed under their agent's present version.
    fn rechecks(self) -> anyhow::Result<Vec<Contest>> {
        let (store, mut contests) = (self.releases.store, Vec::new());
        for mut route in self.releases.routing.routes() {
            let Some(candidate) =
                route.checkpoint.map(|id| store.get::<Checkpoint>(id)).transpose()?.flatten()
            else {
                continue;
            };
            let (version, is_open) = match store.get::<Verdict>(&candidate.id)? {
                Some(it) => (it.version.clone(), it.is_recheck && !it.shows_no_harm()),
                None => (candidate.version.clone(), false),
            };
            if is_open || version != store.current_versions()?.remove(&route.target.agent) {
                contests.push(Contest { candidate, incumbent: route.replaced.pop(), is_recheck: true });
            }
        }
        Ok(contests)
    }

    /// An undecided candidate stays one, since its test may be read again when there are more tasks.
    fn candidates(self) -> anyhow::Result<Vec<Contest>> {
        let checkpoints = self.releases.store.candidates()?;
        let newest: BTreeMap<_, _> = checkpoints.into_iter().map(|it| (it.target.clone(), it)).collect();
        let (mut contests, mut declined) = (Vec::new(), Vec::new());
        for release in self.releases.store.all::<Release>() {
            declined
                .extend(Some(release?).filter(|it| it.step == Step::Decline).and_then(|it| it.checkpoint));
        }
        for (target, candidate) in newest {
            let route = self.releases.routing.route(&target);
            let has_served = route.checkpoint.iter().chain(&route.replaced).any(|id| *id == candidate.id);
            if has_served
                || candidate.rolled_back
                || declined.contains(&candidate.id)
                || route.trial.is_some()
            {
                continue;
            }
            let contest = Contest { candidate, incumbent: route.checkpoint, is_recheck: false };
            let is_done = |it: Verdict| {
                let is_told = it.trace_id.is_some() || !crate::telemetry::is_exporting();
                it.is_final() && it.evidence.verdict == Decision::Reject && is_told
            };
            // An eval set that cannot be read fails this contest later, and no other.
            if !self.earlier_verdict(&contest).is_ok_and(|verdict| verdict.is_some_and(is_done)) {
                contests.push(contest);
            }
        }
        Ok(contests)
    }

    /// If its inputs have not changed.
    fn earlier_verdict(self, contest: &Contest) -> anyhow::Result<Option<Verdict>> {
        let inputs = standing::inputs(
            self.learner,
            &contest.candidate.target,
            contest.incumbent.as_ref(),
            contest.is_recheck,
        )?;
        Ok(self
            .releases
            .store
            .get::<Verdict>(&contest.candidate.id)?
            .filter(|verdict| verdict.inputs == inputs))
    }

    async fn decide(self, contest: &Contest, run: &RunId) -> anyhow::Result<String> {
        if contest.candidate.is_pilot {
            return self.review_pilot(contest).await;
        }
        let earlier = self.earlier_verdict(contest)?;
        if let Some(verdict) = earlier.clone().filter(Verdict::is_final) {
            return self.publish(verdict).await;
        }
        let note = async { self.publish(Exam::new(self, contest)?.sit(earlier, run).await?).await }.await;
        self.releases.unload_if_idle(&contest.candidate.target, &contest.candidate.id, false).await;
        note
    }

    /// Stores and exports a verdict, and then acts on it.
    async fn publish(self, mut verdict: Verdict) -> anyhow::Result<String> {
        let (store, mut remarks) = (self.releases.store, Vec::new());
        let mut is_told = true;
        if verdict.trace_id.is_none() {
            match trace::export_verdict(store, &verdict).await {
                Ok(trace_id) => verdict.trace_id = trace_id,
                Err(error) => {
                    is_told = false;
                    remarks.push(format!("{error:#}"));
                }
            }
        }
        // Once it awaits approval, only the answer may change it.
        if !verdict.awaits_approval {
            verdict.awaits_approval = verdict.needs_approval() && is_told;
            store.put(&verdict)?;
            store.flush()?;
        }
        if verdict.needs_approval() && !verdict.awaits_approval {
            remarks.push("nobody is asked until it has been".into());
        }
        let counts = [(verdict.unplayable, "unplayable tasks"), (verdict.worn_sources, "worn sources")];
        remarks.extend(
            counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what} were left out")),
        );
        remarks.extend(match self.releases.follow(&verdict).await? {
            Ok(release) => Some(format!("it is now {}", release.step.state())),
            Err(hold) => hold.map(Into::into),
        });
        let again = if verdict.is_recheck { "gated again for the agent's new version: " } else { "" };
        let said = format!("{again}{}, as {}", verdict.evidence.verdict, verdict.evidence.reason);
        Ok([vec![said], remarks].concat().join("; "))
    }
}
