//! Work that a long episode leaves undone.

use episode_reader::{Cues, Step, Story, Words, cues};
use outrigger_plugin::Finding;

use crate::kind::{UNFINISHED, WORK_LEFT};

/// A harness may end the run on a command such as `submit`.
const ENDINGS: Cues = cues!("submit|finish|complete|completion|exit|answer|respond|reply|message");
const OPEN_STATES: [&str; 4] = ["pending", "in_progress", "in-progress", "not-started"];

pub fn find(story: &Story) -> Vec<Finding> {
    if story.is_short() {
        Vec::new()
    } else {
        unfinished(story).into_iter().chain(work_left(story)).collect()
    }
}

/// The agent was at work, and was never called again.
fn unfinished(story: &Story) -> Option<Finding> {
    let last = story.steps.last().filter(|step| story.episode.replies.last() == Some(&step.turn))?;
    // A tool that has answered before, and is given more than words, is no way to end a run.
    let has_answered = story.steps_before(last.turn).iter().any(|it| it.call.name == last.call.name);
    let is_work = last.only_looks || last.command().is_some() || last.values().len() > 1;
    let is_an_ending = last.name.has(ENDINGS)
        || last.command().and_then(|it| it.lines().next()).is_some_and(|line| Words::of(line).has(ENDINGS));
    let is_midway = last.result.is_none() && has_answered && is_work && !is_an_ending;
    is_midway.then(|| UNFINISHED.at(last.turn, &last.call.written()))
}

/// The agent's own last plan has steps that it never marked as done.
fn work_left(story: &Story) -> Option<Finding> {
    let plan = story.steps.iter().rfind(|step| step.is_plan())?;
    let open = open_steps(plan);
    // An agent often does its last step and forgets to say so.
    let last = *story.episode.replies.last().filter(|_| open > 1)?;
    Some(WORK_LEFT.at(last, &format!("{open} steps of its own plan are not done")))
}

fn open_steps(plan: &Step) -> usize {
    let states = plan.values().into_iter().filter(|(key, _)| *key == "status");
    states.filter(|(_, state)| state.as_str().is_some_and(|it| OPEN_STATES.contains(&it))).count()
}
