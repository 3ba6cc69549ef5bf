//! Questions that span the stages of the loop.

mod forget;
mod restore;

use std::collections::BTreeMap;

pub use forget::{Forgotten, episodes_named, forget};
pub use restore::restore;
use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::schedule::Runner;
use crate::store::{Result, Store};

/// How much has reached each stage, and what each job last said.
#[derive(Serialize, Deserialize)]
pub struct Status {
    pub calls: usize,
    pub episodes: usize,
    pub mined: usize,
    pub rubrics: usize,
    pub tasks: usize,
    pub batches: usize,
    pub checkpoints: usize,
    pub live: Vec<Route>,
    pub last_runs: BTreeMap<Job, Run>,
}

pub fn status(runner: &Runner) -> Result<Status> {
    let store = &runner.store;
    let last_runs = store.all::<Run>().map(|run| run.map(|run| (run.job, run))).collect::<Result<_>>()?;
    Ok(Status {
        calls: store.archive().count::<Call>(),
        episodes: store.archive().all::<Episode>().count(),
        mined: store.count::<Mined>(),
        rubrics: store.current_rubrics()?.len(),
        tasks: store.current_task_ids()?.len(),
        batches: store.count::<Batch>(),
        checkpoints: store.count::<Checkpoint>(),
        live: routes(&runner.routing.current()),
        last_runs,
    })
}

/// An episode with what mining found in it.
#[derive(Serialize, Deserialize)]
pub struct EpisodeSummary {
    pub id: EpisodeId,
    pub agent: String,
    pub external_id: Option<String>,
    pub parent: Option<Parent>,
    pub user: Option<String>,
    pub calls: u32,
    pub last_call_at: Option<Time>,
    pub split: Option<Split>,
    /// Unknown until its latest call and feedback are mined.
    pub failure_score: Option<f64>,
    pub findings: Vec<Finding>,
    pub feedback: Vec<Feedback>,
    pub plugin_errors: Vec<String>,
}

pub fn summarize(store: &Store, episode: Episode) -> Result<EpisodeSummary> {
    let Episode { id, agent, external_id, parent, user, calls, last_call, last_call_at, .. } = episode;
    let feedback = store.feedback(&id)?;
    let mined = store.get::<Mined>(&id)?;
    let split = mined.as_ref().map(|mined| mined.side.split);
    let mined = mined.filter(|mined| mined.is_of(&last_call, &feedback));
    let failure_score = mined.as_ref().and_then(Mined::failure_score);
    let (findings, plugin_errors) = mined.map(|mined| (mined.findings, mined.errors)).unwrap_or_default();
    Ok(EpisodeSummary {
        id,
        agent,
        parent,
        feedback,
        external_id,
        user,
        calls,
        last_call_at,
        split,
        failure_score,
        findings,
        plugin_errors,
    })
}
