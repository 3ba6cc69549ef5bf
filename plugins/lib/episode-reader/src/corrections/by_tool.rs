//! Calls that a tool refused, and that the agent then mended.

use outrigger_plugin::{mentions, plain};

use super::comparison::{MESSAGE_BYTES, MOST_EXAMINED, changes, request_before};
use super::correction::{Correction, Evidence};
use crate::field::{Field, fields, value_of};
use crate::request::{Request, spoken};
use crate::step::Step;
use crate::story::Story;
use crate::values::{clip, is_identifier_key, written};

/// The tool refused a call, and the agent's very next call to it went through.
pub fn by_tool(story: &Story) -> Vec<Correction> {
    let is_retry = |pair: &&[Step]| {
        let failed = &pair[0];
        let next = &pair[1];
        failed.failure.is_some()
            && story.is_reply(failed.turn)
            && (&next.call.name, next.round) == (&failed.call.name, failed.round)
            && next.turn > failed.turn
            && next.result.is_some()
            && next.failure.is_none()
            // Probing with a shell is how an agent finds its way.
            && next.command().is_none()
    };
    let mended = |pair: &[Step]| {
        let failed = &pair[0];
        let request = request_before(story, failed.turn);
        let made = fields(story.episode, failed.call).unwrap_or_default();
        let mut changed = changes(&made, &fields(story.episode, pair[1].call)?, &[&request]);
        changed.retain(|field| {
            was_malformed(failed, &field.with(value_of(&made, field).clone()), field, &request)
        });
        // Another record that the agent had been told of is the next one to try, and mends nothing.
        let is_next_record = |it: &Field| is_identifier_key(it.key()) && request.states(value_of(&made, it));
        let correction = |field: Field| Correction {
            turn: failed.turn,
            tool: failed.call.name.clone(),
            made: value_of(&made, &field).clone(),
            field,
            evidence: Evidence::Mended,
            quote: clip(failed.result_text()).into(),
        };
        (!changed.iter().any(is_next_record)).then(|| changed.into_iter().map(correction).collect::<Vec<_>>())
    };
    story.steps.windows(2).rev().filter(is_retry).take(MOST_EXAMINED).filter_map(mended).flatten().collect()
}

/// A tool also refuses a right call, when a table is taken or its server is busy. What the agent tries next
/// is then a second best, and not what the first call should have been.
fn was_malformed(failed: &Step, made: &Field, mended: &Field, request: &Request) -> bool {
    if request.implies_in_place_of(&made.value, &mended.value) {
        return true;
    }
    let error = spoken(&failed.result_text()[..failed.result_text().floor_char_boundary(MESSAGE_BYTES)]);
    let is_unlisted = !made.choices.is_empty() && !made.is_listed();
    let is_blamed = [spoken(made.key()), plain(&written(&made.value))]
        .iter()
        .any(|it| !it.is_empty() && mentions(&error, it));
    is_unlisted || is_blamed && !request.user_implies(&made.value)
}
