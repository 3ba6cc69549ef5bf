//! Builds messages, parts and tools in the form of chat completions.

use serde_json::{Map, Value, json};

use super::json;
use crate::model::{Function, Message, SIGNED_REASONING, ToolCall, VENDOR_FIELDS};

/// The field of a message that a request only refers to. It is never stored.
pub const REFERENCES: &str = "item_references";

/// All that the model said in one reply. A reply and its echo in the next request both pass through this.
#[derive(Default)]
pub struct AssistantTurn {
    pub text: String,
    pub reasoning: String,
    pub signed_reasoning: Vec<Value>,
    pub refusal: String,
    pub tool_calls: Vec<ToolCall>,
    /// The calls that the provider ran, and their results, as it wrote them.
    pub hosted_tools: Vec<Value>,
    pub vendor_fields: Map<String, Value>,
    /// In Responses, the ids of the items that stand for it.
    pub references: Vec<Value>,
}

impl AssistantTurn {
    /// Takes in a string, or the typed parts of any of the protocols.
    pub fn add_content(&mut self, content: &Value) {
        self.text.push_str(json::string(content));
        for part in json::list(content) {
            self.add_part(part);
        }
    }

    pub fn add_part(&mut self, part: &Value) {
        match json::string(&part["type"]) {
            "redacted_thinking" => {
                self.signed_reasoning.push(json!({"type": part["type"], "data": part["data"]}))
            }
            "thinking" if json::name(&part["signature"]).is_some() => {
                self.reasoning.push_str(json::string(&part["thinking"]));
                self.signed_reasoning.push(
                    json::object(["type", "thinking", "signature"].map(|key| (key, part[key].clone())))
                        .into(),
                );
            }
            "thinking" | "reasoning" | "reasoning_text" => {
                self.reasoning.push_str(&crate::model::text_of(json::first(part, &["thinking", "text"])));
            }
            "refusal" => self.refusal.push_str(json::string(&part["refusal"])),
            "tool_use" => self.add_tool_call(&part["id"], json::string(&part["name"]), &part["input"]),
            kind if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") => {
                self.hosted_tools.push(part.clone());
            }
            _ => self.text.push_str(part.as_str().unwrap_or(json::string(&part["text"]))),
        }
    }

    pub fn add_tool_call(&mut self, id: &Value, name: &str, arguments: &Value) {
        let function = Function { name: name.into(), arguments: json::text(arguments) };
        self.tool_calls.push(ToolCall { id: json::text(id), function, ..ToolCall::default() });
    }

    pub fn into_message(mut self) -> Message {
        let mut message = Message::assistant(self.text, self.tool_calls);
        for (key, text) in [("reasoning_content", self.reasoning), ("refusal", self.refusal)] {
            if !text.is_empty() {
                message.other_fields.insert(key.into(), text.into());
            }
        }
        if !self.signed_reasoning.is_empty() {
            message.other_fields.insert(SIGNED_REASONING.into(), self.signed_reasoning.into());
        }
        if !self.hosted_tools.is_empty() {
            self.vendor_fields.insert("hosted_tools".into(), self.hosted_tools.into());
        }
        if !self.vendor_fields.is_empty() {
            message.other_fields.insert(VENDOR_FIELDS.into(), self.vendor_fields.into());
        }
        if !self.references.is_empty() {
            message.other_fields.insert(REFERENCES.into(), self.references.into());
        }
        message
    }
}

pub fn message(role: &str, content: Value) -> Message {
    Message { role: role.into(), content, ..Message::default() }
}

pub fn tool_result(call_id: &Value, content: Value) -> Message {
    let content = match content {
        Value::String(_) | Value::Array(_) => content,
        other => json::text(&other).into(),
    };
    Message { tool_call_id: Some(json::text(call_id)), ..message("tool", content) }
}

/// One text part becomes a string, because clients switch between the two forms as a history grows.
pub fn from_parts(mut parts: Vec<Value>) -> Value {
    match parts.as_mut_slice() {
        [] => "".into(),
        [only] if only["type"] == "text" => json::take(only, "text"),
        _ => parts.into(),
    }
}

/// Converts each part of a list. Content of any other form stays as it is.
pub fn convert(content: Value, convert_part: fn(Value) -> Value) -> Value {
    match content {
        Value::Array(parts) => from_parts(parts.into_iter().map(convert_part).collect()),
        other => other,
    }
}

pub fn text_part(text: Value) -> Value {
    typed("text", text)
}

pub fn image_part(url: Value) -> Value {
    typed("image_url", json::object([("url", url)]).into())
}

pub fn data_url(media_type: &Value, base64: &Value) -> Value {
    format!("data:{};base64,{}", json::string(media_type), json::string(base64)).into()
}

/// Chat's usual wrapping: `{"type": kind, kind: value}`.
pub fn typed(kind: &str, value: Value) -> Value {
    let mut wrapped = json!({"type": kind});
    wrapped[kind] = value;
    wrapped
}

/// Wraps a flat function definition. A tool that the provider runs has no chat form, and stays as it is.
pub fn tool(mut tool: Value) -> Value {
    let schema_key = ["input_schema", "inputSchema"].into_iter().find(|key| !tool[key].is_null());
    let schema_key = schema_key.unwrap_or("parameters");
    let is_function = tool["type"] == "function" || tool["type"].is_null() || schema_key == "input_schema";
    if !is_function || !tool["name"].is_string() {
        return tool;
    }
    let mut field = |key| json::take(&mut tool, key);
    let function = json::object([
        ("name", field("name")),
        ("description", field("description")),
        ("parameters", json::unquoted(field(schema_key))),
        ("strict", field("strict")),
    ]);
    typed("function", function.into())
}
