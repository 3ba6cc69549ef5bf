//! Gives written requests their references and their sides, from the live model's answers to them.

use serde_json::{Map, Value};

use super::assignment::{Assignment, Subject};
use super::habits::is_guessing;
use super::kinds::{Kind, Tool};
use super::survey::Survey;
use crate::model::*;

/// Those whose answer is as it was meant, or can be put right.
pub(super) fn with_references(
    assignment: &Assignment,
    kind: &Kind,
    answered: Vec<(Task, Message)>,
) -> Vec<(Task, Split)> {
    let Survey { habits, kinds, .. } = assignment.survey;
    let guessed =
        guessed_tool(assignment.survey, kind, &answered).map(|tool| (tool, habits.cues(tool, kinds)));
    let referenced = |(task, reply): (Task, Message)| {
        let is_plain = guessed.as_ref().is_none_or(|(_, cues)| cues.are_plain_in(&wording(&task)));
        let is_right = kind.is_shown_by(&reply);
        // The gates get none that the live model fails, since a gain on those would hide a loss on the others.
        // Nor do they get a lucky guess, which any change to the model may lose.
        let split = match (&assignment.subject, is_right && is_plain) {
            (Subject::Further(_), true) => Split::HeldOut,
            (Subject::Further(_), false) => return None,
            (Subject::Lacking(_), true) => drawn_side(&task),
            // Real lessons know more of a common kind than its writer does, and may be about its arguments.
            (Subject::Common(_), _) if !is_right || !only_copies(&reply, &task) => return None,
            _ => Split::Train,
        };
        let reference = match &guessed {
            _ if is_right => reply,
            Some((tool, _)) if is_plain => habits.redirected(reply, tool, kinds, &assignment.bans)?,
            _ => kind.corrected(reply)?,
        };
        (reference.tool_calls.len() <= 1).then(|| (Task { reference: vec![reference], ..task }, split))
    };
    answered.into_iter().filter_map(referenced).collect()
}

pub(super) fn guessed_tool<'a>(
    survey: &Survey,
    kind: &'a Kind,
    answered: &[(Task, Message)],
) -> Option<&'a Tool> {
    let Kind::Tool(tool) = kind else { return None };
    is_guessing(tool, &survey.kinds, answered.iter().map(|(_, reply)| reply)).then_some(tool)
}

/// Whether the request spells out each argument of the reply.
fn only_copies(reply: &Message, task: &Task) -> bool {
    let request = wording(task);
    reply.tool_calls.iter().all(|call| {
        let arguments = serde_json::from_str::<Map<String, Value>>(&call.function.arguments);
        arguments.is_ok_and(|all| all.values().all(|value| request.contains(&words(&value.to_string()))))
    })
}

pub(super) fn wording(task: &Task) -> String {
    words(&task.opening.last().map(Message::text).unwrap_or_default())
}

/// By its words, so that a request that is written again falls on the same side.
pub(super) fn drawn_side(task: &Task) -> Split {
    if stable_fraction(&wording(task)) < 0.5 { Split::HeldOut } else { Split::Train }
}
