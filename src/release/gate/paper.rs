//! The tasks that a candidate may be tested on, and the order in which they are taken.

use std::collections::{BTreeMap, BTreeSet};

use super::{Contest, Gate};
use crate::learn::{Originals, Withheld};
use crate::model::*;
use crate::store::{self, Store};

const REGRESSION: &str = "regression";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// Held out, and its source has tested this candidate for an improvement already.
    Read,
    Unread,
    /// Held out, and it has tested too many others.
    Worn,
    /// Held out, and its rubric pays a cheat. It shows no improvement, but the audit must see it.
    Suspect,
    /// Of the regression set or the operator's, which can only show harm.
    Guard,
}

pub(super) struct Item {
    pub task: TaskId,
    pub source: String,
    pub slices: Vec<String>,
    pub standing: Standing,
}

impl Gate<'_> {
    /// By standing, then the least used source first, and then by lot. No score bears on the order.
    pub(super) fn paper(
        self,
        Contest { candidate, is_recheck, .. }: &Contest,
        of_sets: &[Task],
    ) -> anyhow::Result<Vec<Item>> {
        let (store, config, target) = (self.releases.store, self.releases.config, &candidate.target);
        let (trained, screen, wear) =
            (trained_on(store, candidate)?, self.learner.screen()?, store.wear(target)?);
        let modes = store.all().map(|it| it.map(|it: Rubric| (it.id.clone(), it.slice())));
        let modes = modes.collect::<store::Result<BTreeMap<_, _>>>()?;
        let others = |source: &String| {
            wear.get(source).map_or(0, |uses| uses.keys().filter(|id| **id != candidate.id).count())
        };
        let mut items = Vec::new();
        for task in store.current_tasks()? {
            let task = task?;
            let withheld = screen(&task);
            if withheld == Some(Withheld::Outdated) || task.setup.target().as_ref() != Some(target) {
                continue;
            }
            let is_read = wear.get(&task.side.split_key).is_some_and(|uses| uses.contains_key(&candidate.id));
            let standing = match task.side.split {
                Split::Train
                    if store.get::<Calibration>(&task.id)?.is_some_and(|it| it.in_regression_set) =>
                {
                    Standing::Guard
                }
                Split::Train => continue,
                // It came later than a like task that the candidate was trained on.
                _ if trained.refuse(&task).is_some() => continue,
                _ if withheld == Some(Withheld::HeldBack) => Standing::Suspect,
                // A recheck chooses among no candidates, so it wears nothing.
                _ if *is_recheck => Standing::Unread,
                _ if store.uses_of(&task, &wear, Some(&candidate.id))? >= config.gate.max_uses.get() => {
                    Standing::Worn
                }
                _ if is_read => Standing::Read,
                _ => Standing::Unread,
            };
            let slices =
                if standing == Standing::Guard { vec![REGRESSION.into()] } else { slices(&task, &modes) };
            items.push(Item { task: task.id, source: task.side.split_key, slices, standing });
        }
        for task in of_sets {
            items.push(Item {
                task: task.id.clone(),
                source: task.source.clone(),
                slices: vec![task.slice.clone()],
                standing: Standing::Guard,
            });
        }
        items.sort_by_cached_key(|it| {
            (it.standing, others(&it.source), digest(&(&candidate.id, &it.source)), it.task.clone())
        });
        items.dedup_by(|a, b| a.task == b.task);
        Ok(items)
    }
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
