//! Gives written requests their references and their sides, from the live model's answers to them.

use super::assignment::{Assignment, Subject};
use super::habits::is_guessing;
use super::kinds::Kind;
use super::survey::Survey;
use crate::model::*;

/// Those whose answer is as it was meant, or can be put right.
pub(super) fn with_references(
    assignment: &Assignment,
    kind: &Kind,
    answered: Vec<(Task, Message)>,
) -> Vec<(Task, Split)> {
    let Survey { habits, kinds, .. } = assignment.survey;
    let guessed = match kind {
        Kind::Tool(tool) if is_guessing(tool, answered.iter().map(|(_, reply)| reply)) => Some(tool),
        _ => None,
    };
    let referenced = |(task, reply): (Task, Message)| {
        let is_plain = guessed.is_none_or(|tool| habits.is_plainly_for(&wording(&task), tool, kinds));
        let is_right = kind.is_shown_by(&reply);
        // The gates get none that the live model fails, since a gain on those would hide a loss on the others.
        // Nor do they get a lucky guess, which any change to the model may lose.
        let split = match (&assignment.subject, is_right && is_plain) {
            (Subject::Further(_), true) => Split::HeldOut,
            (Subject::Further(_), false) => return None,
            (Subject::Lacking(_), true) => drawn_side(&task),
            _ => Split::Train,
        };
        let reference = match guessed {
            _ if is_right => reply,
            Some(tool) if is_plain => habits.redirected(reply, tool, kinds)?,
            _ => kind.corrected(reply)?,
        };
        (reference.tool_calls.len() <= 1).then(|| (Task { reference: vec![reference], ..task }, split))
    };
    answered.into_iter().filter_map(referenced).collect()
}

pub(super) fn wording(task: &Task) -> String {
    words(&task.opening.last().map(Message::text).unwrap_or_default())
}

/// By its words, so that a request that is written again falls on the same side.
pub(super) fn drawn_side(task: &Task) -> Split {
    if stable_fraction(&wording(task)) < 0.5 { Split::HeldOut } else { Split::Train }
}
