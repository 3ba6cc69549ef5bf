//! A tool call that got a result.

use outrigger_plugin::{Episode, Message};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub turn: u32,
    pub tool: String,
    pub arguments: Value,
    pub text: String,
    pub is_error: bool,
    /// Whether the protocol marked the error.
    pub is_marked: bool,
    pub is_change: bool,
}

impl Call {
    pub fn result(&self) -> Value {
        parse(&self.text)
    }
}

/// As JSON if it is JSON, and otherwise as its text.
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Calls whose arguments do not parse are left out.
pub fn all(episode: &Episode) -> Vec<Call> {
    let answered = |step: episode_reader::Step| {
        Some(Call {
            turn: step.turn,
            tool: step.call.name.clone(),
            text: step.result?.text.clone(),
            is_error: step.failure.is_some(),
            is_marked: step.result?.is_error,
            is_change: step.is_change,
            arguments: step.arguments?,
        })
    };
    episode_reader::steps(episode).into_iter().filter_map(answered).collect()
}

pub fn among(messages: Vec<Message>) -> Vec<Call> {
    let (id, agent, tools, rules, replies, feedback) = Default::default();
    all(&Episode { id, agent, tools, rules, messages, replies, feedback })
}
