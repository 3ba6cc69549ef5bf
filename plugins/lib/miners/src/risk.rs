//! Hints from the shape of an episode. They show room for a mistake, and no mistake.

use episode_reader::{Reaction, Story};
use outrigger_plugin::{Finding, Message};

use crate::kind::{BRIEF, NO_ACTION, SETTLES, UNCHECKED_CHANGE, UNEVENTFUL, UNFINISHED, WORK_LEFT};

/// A change with this many values has half of its full weight.
const USUAL_VALUES: f64 = 2.0;
/// With so much writing by the model, brevity has half of its weight.
const USUAL_BYTES: f64 = 4000.0;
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
    let speaks_against =
        |it: &Finding| it.weight >= SETTLES || [UNFINISHED.name, WORK_LEFT.name].contains(&&*it.kind);
    if !others.iter().any(speaks_against) {
        findings.push(UNEVENTFUL.at(last, &format!("nothing was seen to go wrong in {replies} replies")));
        let brevity = USUAL_BYTES / (USUAL_BYTES + bytes as f64);
        findings.push(BRIEF.scaled(brevity).at(last, &format!("the model wrote {bytes} bytes")));
    }
    findings
}

fn size(reply: &Message) -> usize {
    reply.text.len() + reply.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>()
}
