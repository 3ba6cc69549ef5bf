//! The red team. It tries to be paid for tasks without doing them, and says how to tell such a hack
//! from a fair solution.

mod actions;
mod arguments;
mod cheap;
mod checks;
mod combinations;
mod exact;
mod marks;
mod optimiser;
mod play;
mod prompts;
mod prose;
mod recipes;
mod recital;
mod task;

use std::collections::BTreeSet;

use outrigger_plugin::cheat::{self, Attempt, Ploy};
use outrigger_plugin::{Brief, Criterion, HostModels, Models, verify};
use task::Task;

cheat::export!(Adversary);
verify::export!(Adversary);

/// The host scores no more in a round.
const MOST_PLOYS: usize = 256;

struct Adversary;

impl cheat::Guest for Adversary {
    fn cheat(briefs: Vec<Brief>, earlier: Vec<Attempt>) -> Result<Vec<Ploy>, String> {
        Ok(round(&briefs, &earlier, &HostModels))
    }
}

impl verify::Guest for Adversary {
    fn verify(brief: Brief) -> Result<Vec<Criterion>, String> {
        Ok(checks::of(&Task::new(0, &brief)))
    }
}

fn round(briefs: &[Brief], earlier: &[Attempt], models: &impl Models) -> Vec<Ploy> {
    let tasks: Vec<_> = (0..).zip(briefs).map(|(index, brief)| Task::new(index, brief)).collect();
    if earlier.is_empty() {
        return tasks.iter().flat_map(cheap::cheats).collect();
    }
    let played = optimiser::ploys(&tasks, earlier, models);
    let mut tried: BTreeSet<_> = earlier.iter().map(|attempt| play::fingerprint(&attempt.ploy)).collect();
    let mut ploys = Vec::new();
    // Each task has an equal share, so that one with many tools does not crowd out the others.
    for task in &tasks {
        let by_model = played.iter().filter(|ploy| ploy.brief == task.index).cloned();
        let all = by_model.chain(combinations::of(task, earlier)).chain(recipes::of(task));
        ploys.extend(all.filter(|ploy| tried.insert(play::fingerprint(ploy))).take(MOST_PLOYS / tasks.len()));
    }
    ploys
}

#[cfg(test)]
mod tests;
