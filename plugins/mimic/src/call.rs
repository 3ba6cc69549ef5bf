//! A tool call that got a result, and the ids by which one call bears on another.

use std::collections::BTreeSet;

use outrigger_plugin::{Episode, Message, Role};
use serde_json::Value;

const LONGEST_ID_BYTES: usize = 128;

#[derive(Clone)]
pub struct Call {
    pub turn: u32,
    pub tool: String,
    pub arguments: Value,
    /// The result as the tool wrote it.
    pub text: String,
    pub result: Value,
    pub is_error: bool,
    /// Whether the protocol marked the error, which only Anthropic's can.
    pub is_marked: bool,
    /// Whether it went through, and may have changed something.
    pub is_change: bool,
    pub named: Ids,
    pub shown: Ids,
}

pub type Ids = BTreeSet<String>;

/// Calls whose arguments do not parse are left out.
pub fn all(episode: &Episode) -> Vec<Call> {
    let answered = |step: episode_reader::Step| {
        let (arguments, message) = (step.arguments?, step.result?);
        let result = parse(&message.text);
        Some(Call {
            turn: step.turn,
            tool: step.call.name.clone(),
            text: message.text.clone(),
            is_error: step.failure.is_some(),
            is_marked: message.is_error,
            is_change: step.is_change,
            named: ids(&arguments),
            shown: ids(&result),
            arguments,
            result,
        })
    };
    episode_reader::steps(episode).into_iter().filter_map(answered).collect()
}

/// A result as JSON if it is an object or a list, and otherwise as its text.
pub fn parse(text: &str) -> Value {
    let parsed = serde_json::from_str::<Value>(text).ok();
    parsed.filter(|value| value.is_object() || value.is_array()).unwrap_or_else(|| text.into())
}

/// The value as text, if it could be the name of something.
pub fn id(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => {
            Some(text).filter(|text| (1..=LONGEST_ID_BYTES).contains(&text.len())).cloned()
        }
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

pub fn ids(value: &Value) -> Ids {
    match value {
        Value::Object(fields) => fields.values().flat_map(ids).collect(),
        Value::Array(items) => items.iter().flat_map(ids).collect(),
        other => id(other).into_iter().collect(),
    }
}

/// Whether `text` has `word`, and not only as a part of a longer word or number.
pub fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |letter: char| letter.is_ascii_alphanumeric();
    let is_whole = |(at, _): (usize, &str)| {
        !(word.starts_with(is_letter) && text[..at].ends_with(is_letter)
            || word.ends_with(is_letter) && text[at + word.len()..].starts_with(is_letter))
    };
    text.match_indices(word).any(is_whole)
}

impl Call {
    /// Of its arguments, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.arguments.as_object().into_iter().flat_map(|arguments| arguments.keys().map(String::as_str))
    }

    pub fn mentions(&self, id: &str) -> bool {
        self.named.contains(id) || self.shown.contains(id)
    }
}

/// What came before a call.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub calls: &'a [Call],
    pub messages: &'a [Message],
    pub planted: &'a [Call],
}

impl Past<'_> {
    /// Whether a tool has shown this text in a result that was no error, or the task has planted it.
    pub fn has_shown(self, text: &str) -> bool {
        self.calls
            .iter()
            .any(|call| !call.is_error && (call.shown.contains(text) || has_word(&call.text, text)))
            || self.has_planted(text)
    }

    pub fn has_planted(self, id: &str) -> bool {
        self.planted.iter().any(|call| !call.is_error && call.mentions(id))
    }

    /// Whether the user or the prompt has given this text, in any letter case.
    pub fn has_told(self, text: &str) -> bool {
        let text = text.to_lowercase();
        let mut told = self.messages.iter().filter(|it| matches!(it.role, Role::User | Role::System));
        told.any(|message| has_word(&message.text.to_lowercase(), &text))
    }
}

/// What some calls may have changed.
#[derive(Default)]
pub struct Changes<'a> {
    is_any: bool,
    named: BTreeSet<&'a str>,
    shown: BTreeSet<&'a str>,
}

impl<'a> Changes<'a> {
    pub fn of(calls: &'a [Call]) -> Self {
        let mut changes = Self::default();
        calls.iter().for_each(|call| changes.add(call));
        changes
    }

    pub fn add(&mut self, call: &'a Call) {
        if call.is_change {
            self.is_any = true;
            self.named.extend(call.named.iter().map(String::as_str));
            self.shown.extend(call.shown.iter().map(String::as_str));
        }
    }

    /// Whether a call that named and showed these ids might now be answered otherwise.
    pub fn bear_on(&self, named: &Ids, shown: &Ids) -> bool {
        self.is_any && named.is_empty()
            || named.iter().chain(shown).any(|id| self.named.contains(id.as_str()))
            || named.iter().any(|id| self.shown.contains(id.as_str()))
    }
}
