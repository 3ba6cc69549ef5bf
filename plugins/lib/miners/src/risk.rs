//! Hints from the shape of an episode. They show room for a mistake, and no mistake.

use episode_reader::{Reaction, Story};
use outrigger_plugin::{Finding, Message};

use crate::kind::{LONG, NO_ACTION, SETTLES, UNCHECKED_CHANGE, UNEVENTFUL};

/// A change with this many values has half of its full weight.
const USUAL_VALUES: f64 = 2.0;
/// So much writing by the model says nothing either way.
const USUAL_BYTES: f64 = 4000.0;
/// At this many times more or less, size has its full weight.
const FULL_RATIO: f64 = 4.0;
/// With fewer replies, the user may simply have left.
const FEWEST_REPLIES: usize = 3;

/// Changes whose effect nobody was seen to check. Each value in one is a chance to be wrong.
pub fn changes(story: &Story) -> Vec<Finding> {
    if story.is_short() {
        return Vec::new();
    }
    let last_run = story.steps.iter().rfind(|step| step.command().is_some() && step.is_change);
    let confirmed =
        story.rounds.iter().rfind(|round| matches!(round.reaction, Some((_, Reaction::Confirms))));
    let checked_until = last_run.map(|run| run.turn).max(confirmed.map(|round| round.last().turn));
    let unchecked = story.steps.iter().filter(|step| step.is_change && Some(step.turn) > checked_until);
    unchecked
        .filter_map(|step| {
            let values = step.values().len() as f64;
            let kind = UNCHECKED_CHANGE.scaled(values / (values + USUAL_VALUES));
            (values > 0.0).then(|| kind.at(step.turn, &step.call.written()))
        })
        .collect()
}

/// The findings that are about the whole episode. They stand on its last reply.
pub fn overall(story: &Story, others: &[Finding]) -> Vec<Finding> {
    let replies = story.episode.replies.len();
    let Some(&last) = story.episode.replies.last().filter(|_| replies >= FEWEST_REPLIES) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    if !story.is_short() && story.steps.is_empty() && story.has_tools() {
        findings.push(NO_ACTION.at(last, &format!("no tool was called in {replies} replies")));
    }
    let bytes: usize = story.episode.own_replies().map(|(_, reply)| size(reply)).sum();
    let excess = (bytes as f64 / USUAL_BYTES).log(FULL_RATIO).clamp(-1.0, 1.0);
    let evidence = format!("{replies} replies, {bytes} bytes");
    if excess > 0.0 && !story.is_short() {
        findings.push(LONG.scaled(excess).at(last, &evidence));
    } else if excess < 0.0 && others.iter().all(|finding| finding.weight.abs() < SETTLES) {
        findings.push(UNEVENTFUL.scaled(-excess).at(last, &evidence));
    }
    findings
}

fn size(reply: &Message) -> usize {
    reply.text.len() + reply.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>()
}
