//! All that a person reads before answering for a checkpoint.

use super::by_hand::Act;
use super::gating::Verdicts;
use super::lineage::{Lineage, Origin};
use super::routing::LiveRouting;
use crate::config::Config;
use crate::model::*;
use crate::rollout::{Environment, Policy};
use crate::store::Result;

pub struct Promotion {
    pub checkpoint: Checkpoint,
    pub verdict: Option<Verdict>,
    /// Whether the verdict is against what is live now, under today's settings.
    pub verdict_stands: bool,
    pub trace_url: Option<String>,
    pub releases: Vec<Release>,
    /// From it back to the calls in production.
    pub origins: Vec<Origin>,
    /// What a person can do now, without force.
    pub acts: Vec<Act>,
    pub approvers: Vec<String>,
    /// The name that the reader's token signs with.
    pub signer: Option<String>,
}

pub fn promotion(
    verdicts: Verdicts,
    routing: &LiveRouting,
    checkpoint: Checkpoint,
    signer: Option<String>,
) -> anyhow::Result<Promotion> {
    let Verdicts { store, config, .. } = verdicts;
    let id = &checkpoint.id;
    let route = routing.route(&checkpoint.target);
    let verdict = store.get::<Verdict>(id)?;
    let standing = verdicts.standing(id, &route).ok().flatten();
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
pub struct SideBySide {
    pub task: Task,
    pub incumbent: Vec<Rollout>,
    pub candidate: Vec<Rollout>,
}

pub fn side_by_side(
    config: &Config,
    environment: &Environment,
    verdict: &Verdict,
    task: Task,
) -> Result<SideBySide> {
    let checkpoints = Both { incumbent: verdict.incumbent.as_ref(), candidate: Some(&verdict.candidate) };
    let Both { incumbent, candidate } = checkpoints.map(|checkpoint| {
        let (policy, count) = Policy::at_gate(config, &task, checkpoint, None);
        environment.stored_rollouts(&task, policy, Policy::REPEATS_IN_DOUBT * count)
    });
    Ok(SideBySide { incumbent: incumbent?, candidate: candidate?, task })
}
