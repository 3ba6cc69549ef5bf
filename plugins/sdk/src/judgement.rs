//! What a scorer reads, and short ways to write what it gives.

use crate::score::Judgement;
use crate::{Episode, Message, ToolCall};

impl Judgement {
    /// A value that no one reply decided.
    pub fn new(value: f64, reason: impl Into<String>) -> Self {
        Self { value: Some(value), ..Self::abstain(reason) }
    }

    /// No value. A scorer that cannot tell says so, and never gives 0.
    pub fn abstain(reason: impl Into<String>) -> Self {
        Self { value: None, reason: reason.into(), turn: None, quote: String::new(), by_rule: false }
    }
}

impl Episode {
    /// The messages that `replies` names, with their turns.
    pub fn own_replies(&self) -> impl Iterator<Item = (u32, &Message)> {
        self.replies.iter().filter_map(|&turn| Some((turn, self.messages.get(turn as usize)?)))
    }
}

impl ToolCall {
    /// As `name(arguments)`, for a quote or a reason.
    pub fn written(&self) -> String {
        format!("{}({})", self.name, self.arguments)
    }
}
