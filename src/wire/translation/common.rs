//! What the protocols' writers share.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Message, SIGNED_REASONING};
use crate::wire::json;

/// How the types of the tools that the agent answers begin. Anthropic's end in a date.
const AGENTS_OWN_TOOLS: [&str; 9] = [
    "function",
    "custom",
    "namespace",
    "computer",
    "local_shell",
    "apply_patch",
    "bash_",
    "text_editor_",
    "memory_",
];
/// Only chat completions have these.
const SAMPLERS_SETTINGS: [&str; 3] = ["n", "seed", "logprobs"];

pub fn keep_the_agents_own_tools(request: &mut Value) {
    let is_own = |tool: &Value| match tool["type"].as_str() {
        None => true,
        Some("shell") => tool["environment"].is_null() || tool["environment"]["type"] == "local",
        Some("tool_search") => tool["execution"] == "client",
        Some(kind) => AGENTS_OWN_TOOLS.iter().any(|own| kind.starts_with(own)),
    };
    let choice = request["tool_choice"].clone();
    let is_chosen = |tool: &Value| match choice["function"]["name"].as_str() {
        Some(name) => tool["name"] == name,
        None => choice["type"].as_str().is_some_and(|kind| json::string(&tool["type"]).starts_with(kind)),
    };
    let Some(Value::Array(tools)) = request.get_mut("tools") else { return };
    let hosted = Vec::from_iter(tools.extract_if(.., |tool| !is_own(tool)));
    let dropped: &[&str] = match tools.is_empty() {
        true => &["tools", "tool_choice", "parallel_tool_calls"],
        false if hosted.iter().any(is_chosen) => &["tool_choice"],
        false => &[],
    };
    if let Some(fields) = request.as_object_mut() {
        fields.retain(|key, _| !dropped.contains(&key.as_str()));
    }
}

/// Takes the messages out. Each call gets an id that is plain and its own, which a made-up history may lack.
pub fn take_messages(request: &mut Value) -> Vec<Message> {
    let mut messages = Vec::<Message>::deserialize(json::take(request, "messages")).unwrap_or_default();
    let mut used = HashSet::new();
    let mut unanswered = HashMap::<String, VecDeque<String>>::new();
    for message in &mut messages {
        if message.is_assistant() {
            unanswered.clear();
        }
        for call in &mut message.tool_calls {
            let is_plain = call.id.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
            let mut id = call.id.clone();
            if id.is_empty() || !is_plain || used.contains(&id) {
                id = format!("outrigger_{}", used.len());
            }
            used.insert(id.clone());
            unanswered.entry(std::mem::replace(&mut call.id, id.clone())).or_default().push_back(id);
        }
        if message.role == "tool" {
            let given = message.tool_call_id.clone().unwrap_or_default();
            message.tool_call_id = unanswered.get_mut(&given).and_then(VecDeque::pop_front).or(Some(given));
        }
    }
    messages
}

pub fn take_token_limit(request: &mut Value) -> Option<u64> {
    let [newer, older] = ["max_completion_tokens", "max_tokens"].map(|key| json::take(request, key));
    newer.as_u64().or(older.as_u64())
}

/// A message's content as a list of chat's parts.
pub fn parts(content: Value) -> Vec<Value> {
    match content {
        Value::Array(parts) => parts,
        Value::Null => Vec::new(),
        other => vec![crate::wire::content::text_part(json::text(&other).into())],
    }
}

/// The blocks or items of these types that hold a reply's reasoning, as the provider gave them.
pub fn signed_reasoning(message: &Message, kinds: &[&str]) -> Vec<Value> {
    let all = message.other_fields.get(SIGNED_REASONING).map_or(&[][..], json::list);
    all.iter().filter(|it| kinds.contains(&json::string(&it["type"]))).cloned().collect()
}

/// An object of the fields that are not null. Null if there are none.
pub fn group<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Some(json::object(fields)).filter(|it| !it.is_empty()).into()
}

/// Less what was taken out of it, and the settings of chat's sampler.
pub fn finished(mut request: Value) -> Value {
    if let Some(fields) = request.as_object_mut() {
        fields.retain(|key, value| !value.is_null() && !SAMPLERS_SETTINGS.contains(&key.as_str()));
    }
    request
}
