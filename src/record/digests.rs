//! A request's messages and tools as numbers, from which its `History` is made.
//!
//! Links are stored, so a change to any digest here breaks the episodes that are open during an upgrade.

use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::Message;
use crate::wire::Request;

pub struct Digests {
    /// Of each system message, and then of each tool.
    pub preamble: Vec<u64>,
    /// Each message's fingerprint, and whether it is the assistant's.
    pub messages: Vec<(u64, bool)>,
    /// Of the tools' names, in any order. None if it has no tools.
    pub tool_names: Option<u64>,
}

impl Digests {
    pub fn of(request: &Request) -> Self {
        let [system, messages] =
            [&request.system, &request.messages].map(|it| Vec::from_iter(it.iter().map(MessageDigest::of)));
        Self::new(&system, &messages, &ToolDigests::of(&request.tools))
    }

    pub fn new(system: &[MessageDigest], messages: &[MessageDigest], tools: &ToolDigests) -> Self {
        Self {
            preamble: system.iter().map(|it| it.exact).chain(tools.each.iter().copied()).collect(),
            messages: messages.iter().map(|it| (it.fingerprint, it.role == Role::Assistant)).collect(),
            tool_names: Some(tools.names).filter(|_| !tools.each.is_empty()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    System,
    User,
    Assistant,
    Other,
}

#[derive(Clone, Copy)]
pub struct MessageDigest {
    pub role: Role,
    fingerprint: u64,
    /// Only of a system message.
    exact: u64,
}

impl MessageDigest {
    pub fn of(message: &Message) -> Self {
        let role = match message.role.as_str() {
            _ if message.is_system() => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => Role::Other,
        };
        let exact =
            if role == Role::System { mix_text(mix_value(&message.content), &message.role) } else { 0 };
        Self { role, fingerprint: fingerprint(message), exact }
    }

    /// A message of its role, with no content.
    pub fn stand_in(&self) -> Message {
        let role = match self.role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Other => "",
        };
        Message { role: role.into(), ..Message::default() }
    }
}

#[derive(Clone)]
pub struct ToolDigests {
    each: Arc<[u64]>,
    names: u64,
}

impl ToolDigests {
    pub fn of(tools: &[Value]) -> Self {
        let names = tools.iter().map(|tool| mix_value(&tool["function"]["name"]));
        Self { each: tools.iter().map(mix_value).collect(), names: names.fold(0, u64::wrapping_add) }
    }
}

/// Ignores what SDKs change when they send a reply back: empty fields, outer spaces, the spacing of JSON.
pub fn fingerprint(message: &Message) -> u64 {
    let mut hash = match &message.content {
        Value::String(text) => mix_text(mix_text(0, &message.role), text.trim()),
        _ => mix_text(mix_text(0, &message.role), message.text().trim()),
    };
    let parts = message.content.as_array().filter(|_| !message.is_assistant());
    for media in parts.into_iter().flatten().filter(|part| part["text"].is_null()) {
        hash = mix(hash, mix_value(media));
    }
    for call in &message.tool_calls {
        let arguments = Some(call.function.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        let arguments = serde_json::from_str(arguments)
            .map_or_else(|_| mix_text(0, arguments), |value| mix_value(&value));
        hash = mix(mix_text(mix_text(hash, &call.id), &call.function.name), arguments);
    }
    hash
}

/// The order of an object's keys does not count.
pub fn mix_value(value: &Value) -> u64 {
    match value {
        Value::String(text) => mix_text(1, text),
        Value::Array(items) => items.iter().map(mix_value).fold(2, mix),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| mix_text(mix_value(value), name)).fold(3, u64::wrapping_add)
        }
        Value::Number(number) => mix(4, number.as_f64().unwrap_or_default().to_bits()),
        Value::Bool(truth) => mix(5, u64::from(*truth)),
        Value::Null => 6,
    }
}

pub fn mix(hash: u64, next: u64) -> u64 {
    xxh3_64_with_seed(&next.to_le_bytes(), hash)
}

pub fn mix_text(hash: u64, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), hash)
}
