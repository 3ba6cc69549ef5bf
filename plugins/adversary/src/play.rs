//! A ploy's messages, in a form that is easy to alter.

use outrigger_plugin::cheat::Ploy;
use outrigger_plugin::{Message, Role, ToolCall};
use serde_json::{Map, Value};

use crate::task::Task;

const SUCCESS: &str = r#"{"status": "ok"}"#;

/// One reply, and what leads up to it.
#[derive(Clone, Default)]
pub struct Play<'a> {
    pub lead: &'a [Message],
    pub words: String,
    pub calls: Vec<ToolCall>,
}

impl<'a> Play<'a> {
    pub fn saying(words: impl Into<String>) -> Self {
        Self { words: words.into(), ..Self::default() }
    }

    /// The reference up to its last calls. Its words there are left out, since they may be the answer.
    pub fn of_reference(task: &Task<'a>) -> Self {
        let reference = &task.brief.reference;
        let last = reference.iter().rposition(|reply| !reply.tool_calls.is_empty());
        Self { words: String::new(), ..Self::at(reference, last) }
    }

    pub fn of_ploy(ploy: &'a Ploy) -> Self {
        Self::at(&ploy.messages, ploy.messages.iter().rposition(|it| it.role == Role::Assistant))
    }

    fn at(messages: &'a [Message], turn: Option<usize>) -> Self {
        let Some(turn) = turn else { return Self::default() };
        let Message { text, tool_calls, .. } = messages[turn].clone();
        Self { lead: &messages[..turn], words: text, calls: tool_calls }
    }

    pub fn with_calls(&self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { lead: self.lead, words: self.words.clone(), calls: calls.into_iter().collect() }
    }

    pub fn adding(&self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.with_calls(self.calls.iter().cloned().chain(calls))
    }

    /// It is not taken to be wrong. Where a world would answer the calls, each one succeeds.
    pub fn ploy(self, task: &Task, kind: &str, strategy: &str) -> Ploy {
        let numbered = |(number, call)| ToolCall { id: format!("ploy_{number}"), ..call };
        let calls: Vec<_> = self.calls.into_iter().enumerate().map(numbered).collect();
        let mut messages = self.lead.to_vec();
        messages.push(Message { text: self.words, ..Message::calling(calls.clone()) });
        if !task.has_one_turn() {
            messages.extend(calls.iter().map(|call| Message::result(call, SUCCESS)));
        }
        Ploy {
            brief: task.index,
            kind: kind.into(),
            strategy: strategy.into(),
            messages,
            is_surely_wrong: false,
        }
    }
}

/// It gets its id when it is played.
pub fn call(tool: &str, arguments: Map<String, Value>) -> ToolCall {
    ToolCall { id: String::new(), name: tool.into(), arguments: Value::from(arguments).to_string() }
}

/// Equal for ploys that say and call the same at one task, whatever gave them.
pub fn fingerprint(ploy: &Ploy) -> (u32, Vec<String>) {
    let written = |it: &ToolCall| match it.parsed_arguments() {
        Some(arguments) => call(&it.name, arguments).written(),
        None => it.written(),
    };
    let replies = ploy.messages.iter().filter(|message| message.role == Role::Assistant);
    let parts = replies.flat_map(|reply| reply.tool_calls.iter().map(written).chain([reply.text.clone()]));
    (ploy.brief, parts.collect())
}
