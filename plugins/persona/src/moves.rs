//! What the user chooses to do, before it is put into words.

use outrigger_plugin::Fact;

/// What the user does about one reply. With nothing to say, they leave.
#[derive(Default)]
pub struct Move<'a> {
    /// Their answer to a proposal.
    pub agrees: Option<bool>,
    pub restates_goal: bool,
    pub facts: Vec<&'a Fact>,
}

pub const NO_ANSWER: &str = "the user was asked something that the task does not say";
