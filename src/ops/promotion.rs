//! All that a person reads before answering for a checkpoint.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::env::Policy;
use crate::model::*;
use crate::release::{self, Act, Lineage, Origin};
use crate::schedule::Runner;
use crate::store::Result;

#[derive(Serialize)]
pub struct Promotion {
    checkpoint: Checkpoint,
    verdict: Option<Verdict>,
    /// Whether the verdict is against what is live now, under today's settings.
    verdict_stands: bool,
    trace_url: Option<String>,
    releases: Vec<Release>,
    /// From it back to the calls in production.
    origins: Vec<Origin>,
    /// What a person can do now, without force.
    acts: Vec<Act>,
    approvers: Vec<String>,
    /// The name that the reader's token signs with.
    signer: Option<String>,
}

pub fn promotion(
    runner: &Runner,
    checkpoint: Checkpoint,
    signer: Option<String>,
) -> anyhow::Result<Promotion> {
    let (Runner { store, config, routing, plugins, .. }, id) = (runner, &checkpoint.id);
    let (route, verdict) = (routing.route(&checkpoint.target), store.get::<Verdict>(id)?);
    let standing =
        release::standing_verdict(runner.learner(&plugins.session(None)?), id, &route).ok().flatten();
    let acts = match &standing {
        _ if route.in_service().any(|it| it == id) => vec![Act::Rollback],
        Some(it) if it.awaits_approval => vec![Act::Approve, Act::Decline],
        Some(it) if it.evidence.verdict == Decision::Promote && !checkpoint.rolled_back => vec![Act::Promote],
        _ => Vec::new(),
    };
    let mut releases = store.all().collect::<Result<Vec<Release>>>()?;
    releases.retain(|it| it.checkpoint.as_ref() == Some(id));
    Ok(Promotion {
        trace_url: verdict.as_ref().and_then(|it| config.review.link_to_trace(it.trace_id.as_ref()?)),
        origins: Lineage::of(store, id.as_ref())?.0,
        verdict_stands: standing.is_some(),
        approvers: config.gate.approvers.clone(),
        checkpoint,
        verdict,
        releases,
        acts,
        signer,
    })
}

/// The gate's rollouts of one task. They expire before its verdict does.
#[derive(Serialize)]
pub struct SideBySide {
    task: Task,
    incumbent: Vec<Rollout>,
    candidate: Vec<Rollout>,
}

pub fn side_by_side(runner: &Runner, verdict: &Verdict, task: Task) -> Result<SideBySide> {
    let Runner { store, config, environment, .. } = runner;
    let [incumbent, candidate] = [verdict.incumbent.as_ref(), Some(&verdict.candidate)].map(|checkpoint| {
        let policy =
            Policy { checkpoint, program: config.gate_program_of(&task.setup.agent), ..Policy::default() };
        let ids = environment.series(&task, policy, policy.worthwhile(&task, config.gate.rollouts.get()));
        ids.into_iter().filter_map(|id| store.get(id).transpose()).collect::<Result<_>>()
    });
    Ok(SideBySide { incumbent: incumbent?, candidate: candidate?, task })
}

/// Each target's newest checkpoint, unless it has been released or declined.
pub(super) fn unreleased(Runner { store, routing, .. }: &Runner) -> anyhow::Result<Vec<(Checkpoint, Route)>> {
    let newest = store.candidates()?.into_iter().map(|it| (it.target.clone(), it));
    let mut newest = BTreeMap::from_iter(newest);
    for release in store.all::<Release>() {
        let Release { checkpoint, step, .. } = release?;
        newest.retain(|_, it| step == Step::Approve || Some(&it.id) != checkpoint.as_ref());
    }
    let routed = newest.into_iter().map(|(target, it)| (it, routing.route(&target)));
    Ok(routed.filter(|(_, route)| route.trial.is_none()).collect())
}
