//! The simplest task, which the others start from.

use outrigger_plugin::Message;
use outrigger_plugin::synthesize::Task;

/// A task that opens as the episode did at `turn`, and has no criteria yet.
pub fn one_turn(turn: u32, reply: Message, hint: String, slice: String) -> Task {
    Task {
        turn: Some(turn),
        opening: None,
        reference: vec![reply],
        turns: 1,
        planted: Vec::new(),
        user: None,
        rubric: None,
        criteria: Vec::new(),
        hint: Some(hint),
        slice,
    }
}
