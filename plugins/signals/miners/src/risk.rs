//! Hints from the shape of a longer episode. They show room for a mistake, and no mistake.

use outrigger_plugin::Finding;

use crate::kind::{Kind, LONG, NO_ACTION, SETTLES, UNCHECKED_CHANGE, UNEVENTFUL};
use crate::story::Story;

/// The sizes at which a hint has half of its full weight.
const USUAL_VALUES: usize = 2;
const USUAL_BYTES: usize = 3000;

/// Changes whose effect nobody was seen to check. Each value in one is a chance to be wrong.
pub fn changes(story: &Story) -> Vec<Finding> {
    if story.is_short() {
        return Vec::new();
    }
    let last_run = story.steps.iter().rfind(|step| step.command().is_some() && step.is_change());
    let unchecked = story.steps.iter().filter(|step| last_run.is_none_or(|run| step.turn > run.turn));
    let changes = unchecked.filter(|step| step.is_change() && !step.values().is_empty());
    changes
        .map(|step| {
            UNCHECKED_CHANGE
                .scaled(share(step.values().len(), USUAL_VALUES))
                .at(step.turn, &step.call.written())
        })
        .collect()
}

/// Adds the findings that are about the whole episode.
pub fn add_overall(story: &Story, findings: &mut Vec<Finding>) {
    if story.is_short() {
        return;
    }
    let size = |(_, reply): (u32, &outrigger_plugin::Message)| {
        reply.text.len() + reply.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>()
    };
    let bytes = story.episode.own_replies().map(size).sum();
    let replies = story.episode.replies.len();
    if findings.iter().all(|finding| finding.weight < SETTLES) {
        add(story, findings, UNEVENTFUL, &format!("no clear fault in {replies} replies"));
    }
    if story.steps.is_empty() && !story.episode.tools.is_empty() {
        add(story, findings, NO_ACTION, &format!("no tool was called in {replies} replies"));
    }
    add(
        story,
        findings,
        LONG.scaled(share(bytes, USUAL_BYTES)),
        &format!("{replies} replies, {bytes} bytes"),
    );
}

/// Puts it on the last reply where it contradicts nothing, since the host would overrule one of the two.
fn add(story: &Story, findings: &mut Vec<Finding>, kind: Kind, evidence: &str) {
    let is_free = |turn: &&u32| findings.iter().all(|it| it.turn != **turn || it.weight * kind.weight > 0.0);
    let turn = story.episode.replies.iter().rfind(is_free);
    findings.extend(turn.map(|turn| kind.at(*turn, evidence)));
}

/// Rises from 0 towards 1, and is a half at `usual`.
fn share(size: usize, usual: usize) -> f64 {
    size as f64 / (size + usual) as f64
}
