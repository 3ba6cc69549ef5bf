//! A chat completion's request.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::model::{CheckpointId, Id, Message, Routing, Setup, Tools, ToolsId, null_as_default};

/// The parameters that shape a reply, and so belong to a task made from the call.
const SAMPLING_KEYS: [&str; 11] = [
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "frequency_penalty",
    "presence_penalty",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "reasoning_effort",
];

pub fn is_chat_path(path: &str) -> bool {
    path.trim_end_matches('/').ends_with("/chat/completions")
}

#[derive(Debug, Deserialize)]
pub struct ChatRequest {
    pub model: Option<String>,
    pub messages: Vec<Message>,
    #[serde(default, deserialize_with = "null_as_default")]
    tools: Vec<Value>,
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

impl ChatRequest {
    /// The end user, if the agent names one.
    pub fn user(&self) -> Option<String> {
        let named = |key| self.other_fields.get(key)?.as_str().filter(|user| !user.is_empty());
        named("safety_identifier").or_else(|| named("user")).map(String::from)
    }

    pub fn into_parts(mut self) -> (Vec<Message>, Setup, Tools) {
        let tools = Tools { id: ToolsId::of(&self.tools), schemas: self.tools };
        self.other_fields.retain(|key, value| SAMPLING_KEYS.contains(&key.as_str()) && !value.is_null());
        (
            self.messages,
            Setup { model: self.model, tools: tools.id.clone(), sampling: self.other_fields },
            tools,
        )
    }
}

/// If the request's model has a live checkpoint, gives the same bytes with only that name replaced.
pub fn reroute<'a>(request: &[u8], routing: &'a Routing) -> Option<(Vec<u8>, &'a CheckpointId)> {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        model: &'a RawValue,
    }

    if routing.is_empty() {
        return None;
    }
    let name = serde_json::from_slice::<Named>(request).ok()?.model.get();
    let checkpoint = routing.get(&serde_json::from_str::<String>(name).ok()?)?;
    let start = name.as_ptr().addr() - request.as_ptr().addr();
    let replacement = serde_json::to_vec(checkpoint).ok()?;
    Some(([&request[..start], &replacement, &request[start + name.len()..]].concat(), checkpoint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rerouting_changes_the_name_and_no_other_byte() {
        let routing = Routing::from([("org/base".into(), CheckpointId::with_suffix("1"))]);
        let request =
            r#"{"messages":[{"model":"org/base","content":"\ud83d"}], "model" : "org\/base" ,"x":1.0}"#;
        let (rerouted, _) = reroute(request.as_bytes(), &routing).unwrap();
        assert_eq!(String::from_utf8(rerouted).unwrap(), request.replace(r"org\/base", "checkpoint-1"));
        for untouched in [r#"{"model":"other"}"#, r#"{"model":7}"#, "{}", r#"{"model":"org/base""#] {
            assert_eq!(reroute(untouched.as_bytes(), &routing), None);
        }
    }
}
