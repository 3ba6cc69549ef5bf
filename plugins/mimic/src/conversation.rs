//! A task as it stands: what was said and called, and what was planted.

use std::collections::BTreeSet;

use outrigger_plugin::simulate::Scene;
use outrigger_plugin::{Episode, Message, ToolCall};
use serde_json::{Value, json};

use crate::call::{self, Call, Past};
use crate::examples::Examples;
use crate::memory;

pub struct Conversation {
    messages: Vec<Message>,
    /// The opening's calls, then the planted ones that change nothing, then the agent's own.
    calls: Vec<Call>,
    /// Where the agent's own begin.
    opened: usize,
    /// What each call would give as the task opens. So a planted change has not happened.
    planted: Vec<Call>,
}

impl Conversation {
    pub fn of(Scene { planted, mut earlier, opening, .. }: Scene, examples: &Examples) -> Self {
        examples.blank(&mut earlier);
        let (planted, earlier) = (episode(planted), episode(earlier));
        let (mut calls, own): (Vec<_>, Vec<_>) =
            call::all(&earlier).into_iter().partition(|it| it.turn < opening);
        let (mut planted, mut seen) = (call::all(&planted), BTreeSet::new());
        planted.retain(|call| seen.insert(memory::key(&call.tool, &call.arguments)));
        calls.extend(planted.iter().filter(|call| !call.is_change).cloned());
        let opened = calls.len();
        calls.extend(own);
        Self { messages: earlier.messages, calls, opened, planted }
    }

    pub fn past(&self) -> Past<'_> {
        Past { calls: &self.calls, messages: &self.messages, planted: &self.planted }
    }

    pub fn since_opening(&self) -> &[Call] {
        &self.calls[self.opened..]
    }

    /// Gives whether the result is an error.
    pub fn add(&mut self, call: &ToolCall, result: &Message) -> bool {
        let made = call::all(&episode(vec![Message::calling(vec![call.clone()]), result.clone()]));
        let is_error = made.iter().any(|call| call.is_error);
        self.calls.extend(made);
        is_error
    }

    /// The agent's changes that went through, in order, as JSON.
    pub fn state(&self) -> String {
        let changes = self.since_opening().iter().filter(|call| call.is_change);
        let show =
            |call: &Call| json!({"tool": call.tool, "arguments": call.arguments, "result": call.result});
        changes.map(show).collect::<Value>().to_string()
    }
}

fn episode(messages: Vec<Message>) -> Episode {
    let (id, agent, tools, rules, replies, feedback) = Default::default();
    Episode { id, agent, tools, rules, messages, replies, feedback }
}
