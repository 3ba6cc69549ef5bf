//! All that a person reads before answering for a checkpoint.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::by_hand::Act;
use super::gating::Verdicts;
use super::lineage::{Lineage, Origin};
use super::routing::LiveRouting;
use super::stages::stage_after;
use crate::config::Config;
use crate::model::*;
use crate::rollout::{Environment, Policy};
use crate::store::{Result, Store};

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
    /// What its own batch teaches. Failure modes come first, by size.
    pub learnt: Vec<Topic>,
    pub prospect: Prospect,
}

/// The tasks of a batch that have one failure mode, or else one slice.
#[derive(Serialize, ToSchema)]
pub struct Topic {
    mode: Option<FailureModeId>,
    name: String,
    tasks: usize,
    /// Those of them whose lessons a person has struck since.
    struck: usize,
}

/// What an act on a checkpoint would do to its agent's traffic.
#[derive(Serialize, ToSchema)]
pub struct Prospect {
    /// What answers now. Null for the base model.
    live: Option<CheckpointId>,
    /// What would answer after a rollback of this checkpoint.
    fallback: Option<CheckpointId>,
    /// Those that a release goes through, ending with `live`.
    stages: Vec<Step>,
    canary_share: f64,
    /// False if promotion is off, or what is live is pinned.
    approval_releases: bool,
    /// Whether a person declined it or rolled it back, and nothing has been released since. Promoting it by force undoes that.
    can_be_reinstated: bool,
}

impl Prospect {
    fn new(config: &Config, route: &Route, checkpoint: &CheckpointId, last: Option<&Release>) -> Self {
        let next = |stage: &Step| (*stage != Step::Live).then(|| stage_after(config, Some(*stage)));
        let is_live = route.checkpoint.as_ref() == Some(checkpoint);
        let was_turned_down = |it: &Release| {
            matches!(it.step, Step::Decline | Step::Rollback)
                && it.by.is_some()
                && it.live == route.checkpoint
        };
        Self {
            live: route.checkpoint.clone(),
            fallback: if is_live { route.replaced.last().cloned() } else { route.checkpoint.clone() },
            stages: std::iter::successors(Some(stage_after(config, None)), next).collect(),
            canary_share: config.release.canary_share.get(),
            approval_releases: config.gate.promote && !route.pinned,
            can_be_reinstated: route.trial.is_none() && last.is_some_and(was_turned_down),
        }
    }
}

fn topics(store: &Store, checkpoint: &Checkpoint) -> Result<Vec<Topic>> {
    let mut topics = BTreeMap::new();
    for id in store.get::<Batch>(&checkpoint.batch)?.into_iter().flat_map(|batch| batch.tasks) {
        let Some(task) = store.get::<Task>(id)? else { continue };
        let rubric = task.drafted_rubric().map(|id| store.get::<Rubric>(id)).transpose()?.flatten();
        let (mode, name) = rubric.map_or((None, task.slice.clone()), |it| (Some(it.mode), it.failure_mode));
        let topic =
            topics.entry((mode.clone(), name.clone())).or_insert(Topic { mode, name, tasks: 0, struck: 0 });
        topic.tasks += 1;
        topic.struck += usize::from(store.strike_on(&task)?.is_some());
    }
    let mut topics = Vec::from_iter(topics.into_values());
    topics.sort_by_key(|it| (it.mode.is_none(), Reverse(it.tasks)));
    Ok(topics)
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
        learnt: topics(store, &checkpoint)?,
        prospect: Prospect::new(config, &route, id, releases.last()),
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
    pub is_struck: bool,
    pub incumbent: Vec<Rollout>,
    pub candidate: Vec<Rollout>,
}

pub fn side_by_side(
    store: &Store,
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
    Ok(SideBySide {
        incumbent: incumbent?,
        candidate: candidate?,
        is_struck: store.strike_on(&task)?.is_some(),
        task,
    })
}
