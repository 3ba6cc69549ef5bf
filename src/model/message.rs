//! Chat messages, in the form that OpenAI's chat completions give them.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: String,
    /// Null, a string or a list of parts.
    #[serde(default)]
    pub content: Value,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// Kept so that a task opens exactly as the agent's call did.
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

impl Message {
    pub fn assistant(text: String, tool_calls: Vec<ToolCall>) -> Self {
        let content = if text.is_empty() && !tool_calls.is_empty() { Value::Null } else { text.into() };
        Self { role: "assistant".into(), content, tool_calls, ..Self::default() }
    }

    pub fn is_assistant(&self) -> bool {
        self.role == "assistant"
    }

    pub fn text(&self) -> String {
        text_of(&self.content)
    }
}

/// The text of a message's content, without its images, audio or reasoning.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    #[serde(deserialize_with = "null_as_default")]
    pub id: String,
    #[serde(rename = "type", skip_deserializing)]
    pub kind: ToolKind,
    #[serde(deserialize_with = "null_as_default")]
    pub function: Function,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolKind {
    #[default]
    Function,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    #[serde(deserialize_with = "null_as_default")]
    pub name: String,
    /// JSON as the model wrote it, so it may not parse.
    #[serde(deserialize_with = "json_as_text")]
    pub arguments: String,
}

pub fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Some servers send the arguments as an object, where the protocol asks for a string.
fn json_as_text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(input)? {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    })
}
