//! The shape that all of this plugin's tasks have.

use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, Message, Role};

/// A task of one turn, with no tools and no system prompt.
pub fn one_turn(request: String, reply: String, criterion: Criterion, hint: String, slice: &str) -> Task {
    Task {
        turn: None,
        opening: Some(vec![Message::new(Role::User, request)]),
        reference: vec![Message::new(Role::Assistant, reply)],
        turns: 1,
        planted: Vec::new(),
        user: None,
        rubric: None,
        criteria: vec![criterion],
        hint: Some(hint),
        slice: slice.into(),
    }
}
