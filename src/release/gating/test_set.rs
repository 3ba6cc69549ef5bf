//! The tasks that a candidate may be tested on, and the order in which they are taken.

use std::collections::{BTreeMap, BTreeSet};

use super::comparisons::Comparison;
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::store::{self, Store};
use crate::task::{Hold, Holds, Originals};

const REGRESSION: &str = "regression";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Held out, and its source has tested this candidate for an improvement already.
    Read,
    Unread,
    /// Held out, and it has tested too many others.
    Overused,
    /// Held out, and its rubric pays a cheat. It shows no improvement, but the audit must see it.
    Suspect,
    /// Of the regression set or the operator's, which can only show harm.
    Regression,
}

pub(super) struct TestTask {
    pub task: TaskId,
    pub source: String,
    pub slices: Vec<String>,
    pub role: Role,
}

/// By role, then the least used source first, and then at random. No score bears on the order.
pub(super) fn for_candidate(
    store: &Store,
    config: &Config,
    session: &Session,
    Comparison { candidate, is_recheck, .. }: &Comparison,
    of_sets: &[Task],
) -> anyhow::Result<Vec<TestTask>> {
    let target = &candidate.target;
    let trained = trained_on(store, candidate)?;
    let holds = Holds::read(store, config, session)?;
    let uses_by_source = store.held_out_uses(target)?;
    let modes = store.all().map(|it| it.map(|it: Rubric| (it.id.clone(), it.slice())));
    let modes = modes.collect::<store::Result<BTreeMap<_, _>>>()?;
    let others = |source: &String| {
        uses_by_source.get(source).map_or(0, |uses| uses.keys().filter(|id| **id != candidate.id).count())
    };
    let mut tasks = Vec::new();
    for task in store.current_tasks()? {
        let task = task?;
        let hold = holds.on(&task);
        if hold == Some(Hold::Outdated) || task.setup.target().as_ref() != Some(target) {
            continue;
        }
        let is_read =
            uses_by_source.get(&task.side.split_key).is_some_and(|uses| uses.contains_key(&candidate.id));
        let role = match task.side.split {
            Split::Train if store.get::<Calibration>(&task.id)?.is_some_and(|it| it.in_regression_set) => {
                Role::Regression
            }
            Split::Train => continue,
            // It came later than a like task that the candidate was trained on.
            _ if trained.refuse(&task).is_some() => continue,
            _ if hold == Some(Hold::RubricPaysAHack) => Role::Suspect,
            // A recheck chooses among no candidates, so it wears nothing.
            _ if *is_recheck => Role::Unread,
            _ if store.held_out_uses_of(&task, &uses_by_source, Some(&candidate.id))?
                >= config.gate.max_uses.get() =>
            {
                Role::Overused
            }
            _ if is_read => Role::Read,
            _ => Role::Unread,
        };
        let slices = if role == Role::Regression { vec![REGRESSION.into()] } else { slices(&task, &modes) };
        tasks.push(TestTask { task: task.id, source: task.side.split_key, slices, role });
    }
    for task in of_sets {
        tasks.push(TestTask {
            task: task.id.clone(),
            source: task.source.clone(),
            slices: vec![task.slice.clone()],
            role: Role::Regression,
        });
    }
    tasks.sort_by_cached_key(|it| {
        (it.role, others(&it.source), digest(&(&candidate.id, &it.source)), it.task.clone())
    });
    tasks.dedup_by(|a, b| a.task == b.task);
    Ok(tasks)
}

/// A pilot shapes training, so it is tested on its own tasks and on no held-out one.
pub(super) fn for_pilot(store: &Store, comparison: &Comparison) -> store::Result<Vec<TestTask>> {
    let mut tasks = Vec::new();
    for id in store.require::<Batch>(&comparison.candidate.batch)?.tasks {
        let item = |task: Task| TestTask {
            task: task.id,
            source: task.side.split_key,
            slices: Vec::new(),
            role: Role::Unread,
        };
        tasks.extend(store.get(id)?.map(item));
    }
    Ok(tasks)
}

/// Its own, one for each tool that its reference calls, and its failure mode's.
fn slices(task: &Task, modes: &BTreeMap<RubricId, String>) -> Vec<String> {
    let tools = task.answer().tool_calls.into_iter().map(|call| call.function.name);
    let mode = task.drafted_rubric().and_then(|rubric| modes.get(rubric)).cloned();
    Vec::from_iter(BTreeSet::from_iter(tools.chain(mode).chain([task.slice.clone()])))
}

fn trained_on(store: &Store, candidate: &Checkpoint) -> store::Result<Originals> {
    let mut trained = Originals::default();
    for task in store.trained_into(Some(&candidate.id))? {
        store.get(task)?.inspect(|task| trained.add(task));
    }
    Ok(trained)
}
