//! What is left to do on the way to a verdict. `outrigger learn` decides by it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::release::{self, LiveRouting, Verdicts};
use crate::schedule::Cycle;
use crate::store::Store;
use crate::task::Methods;
use crate::train::{self, Leases, Training};

#[derive(Serialize, Deserialize)]
pub struct Agenda {
    /// That of the first target that can be trained.
    pub method: MethodName,
    /// Whether there is a table under `[models]`, so that any job may spend.
    pub has_models: bool,
    /// Whether, for lack of one, the agent's own model is to be tried as a judge.
    pub tries_own_model: bool,
    pub judges: usize,
    pub qualified_judges: usize,
    /// The one with the most of the latest calls.
    pub busiest: Option<Target>,
    /// Those with enough training tasks for a batch.
    pub trainable: Vec<Target>,
    /// The most training tasks that any target has, and how many are enough.
    pub most_tasks: usize,
    pub tasks_needed: usize,
    /// Oldest first: those that the gate has yet to settle or to release, and those of this cycle.
    pub candidates: Vec<Checkpoint>,
    pub unread_pilots: usize,
}

pub fn agenda(verdicts: Verdicts, routing: &LiveRouting, cycle: &Cycle) -> anyhow::Result<Agenda> {
    let Verdicts { store, config, session } = verdicts;
    let mut tasks = Vec::new();
    for task in store.current_tasks()? {
        let task = task?;
        tasks.extend(task.setup.target().filter(|_| task.side.split == Split::Train));
    }
    let mut tasks_by_target = counted(tasks);
    let most_tasks = tasks_by_target.values().max().copied().unwrap_or(0);
    let tasks_needed = config.curate.min_tasks.get();
    tasks_by_target.retain(|_, count| *count >= tasks_needed);

    let mut open = Vec::new();
    for (Checkpoint { id, .. }, route) in release::unreleased(store, routing)? {
        // An eval set that cannot be read shows in the gate's run.
        let verdict = verdicts.standing(&id, &route).ok().flatten();
        if !verdict.is_some_and(|it| it.is_final() && it.evidence.verdict == Decision::Reject) {
            open.push(id);
        }
    }
    let mut candidates = store.candidates()?;
    candidates.retain(|it| open.contains(&it.id) || it.created_at >= cycle.began_at);
    let mut unread_pilots = 0;
    for checkpoint in store.all::<Checkpoint>() {
        let Checkpoint { is_pilot, batch, .. } = checkpoint?;
        unread_pilots += usize::from(is_pilot && store.get::<Pilot>(&batch)?.is_none());
    }
    let methods = Methods::read(store, cycle.method)?;
    Ok(Agenda {
        method: tasks_by_target
            .keys()
            .next()
            .map_or(cycle.method.unwrap_or(MethodName::Grpo), |it| methods.of(it)),
        has_models: !config.models.is_empty(),
        tries_own_model: crate::llm::may_use_own_model(config),
        judges: session.judges().len(),
        qualified_judges: session.qualified_judges()?.len(),
        busiest: store.busiest_target()?,
        trainable: tasks_by_target.into_keys().collect(),
        most_tasks,
        tasks_needed,
        candidates,
        unread_pilots,
    })
}

fn counted(targets: impl IntoIterator<Item = Target>) -> BTreeMap<Target, usize> {
    let mut counts = BTreeMap::new();
    for target in targets {
        *counts.entry(target).or_default() += 1;
    }
    counts
}

/// The batches that lack a checkpoint, and who could train them.
#[derive(Serialize, Deserialize)]
pub struct Queue {
    /// Oldest first, as they are leased.
    pub batches: Vec<Training>,
    /// The last to ask for a batch, if that was lately.
    pub worker: Option<String>,
}

pub fn queue(store: &Store, leases: &Leases) -> anyhow::Result<Queue> {
    Ok(Queue { batches: train::untrained_batches(store)?, worker: leases.recent_worker() })
}
