//! A request to OpenAI's Responses.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::common::{self, group};
use crate::model::Message;
use crate::wire::json;

/// OpenAI refuses a lower limit.
const LEAST_MAX_TOKENS: u64 = 16;

pub fn write(mut request: Value) -> Value {
    let mut messages = common::take_messages(&mut request);
    if messages.first().is_some_and(|first| first.role == "system") {
        request["instructions"] = messages.remove(0).text().into();
    }
    if let Some(Value::Array(tools)) = request.get_mut("tools") {
        tools.iter_mut().for_each(|tool| *tool = flattened(tool.take()));
    }
    request["input"] = items(messages, json::list(&request["tools"])).into();
    request["max_output_tokens"] =
        common::take_token_limit(&mut request).map(|it| it.max(LEAST_MAX_TOKENS)).into();
    request["tool_choice"] = flattened(json::take(&mut request, "tool_choice"));
    request["reasoning"] = group([("effort", json::take(&mut request, "reasoning_effort"))]);
    let format = flattened(json::take(&mut request, "response_format"));
    request["text"] = group([("format", format), ("verbosity", json::take(&mut request, "verbosity"))]);
    // The provider would otherwise keep a copy of the user's words, out of the reach of `forget`.
    request["store"] = false.into();
    common::finished(request)
}

/// Chat's `{"type": kind, kind: {…}}` is `{"type": kind, …}` here.
fn flattened(mut wrapped: Value) -> Value {
    let kind = json::text(&wrapped["type"]);
    let Value::Object(fields) = json::take(&mut wrapped, &kind) else { return wrapped };
    Value::Object([("type".into(), kind.into())].into_iter().chain(fields).collect())
}

fn items(messages: Vec<Message>, tools: &[Value]) -> Vec<Value> {
    let is_custom = |name: &str| tools.iter().any(|tool| tool["type"] == "custom" && tool["name"] == name);
    let mut custom_calls = HashSet::new();
    let mut items = Vec::new();
    for message in messages {
        match message.role.as_str() {
            "assistant" => {
                items.extend(common::signed_reasoning(&message, &["reasoning"]));
                let text = Some(message.text()).filter(|text| !text.is_empty());
                items.extend(
                    text.map(|text| json!({"type": "message", "role": "assistant", "content": text})),
                );
                for call in message.tool_calls {
                    let (kind, input) = if is_custom(&call.function.name) {
                        custom_calls.insert(call.id.clone());
                        ("custom_tool_call", "input")
                    } else {
                        ("function_call", "arguments")
                    };
                    items.push(json!({"type": kind, "call_id": call.id, "name": call.function.name, input: call.function.arguments}));
                }
            }
            "tool" => {
                let id = message.tool_call_id.unwrap_or_default();
                let kind = if custom_calls.contains(&id) {
                    "custom_tool_call_output"
                } else {
                    "function_call_output"
                };
                items.push(json!({"type": kind, "call_id": id, "output": content(message.content)}));
            }
            role => items.push(json!({"type": "message", "role": role, "content": content(message.content)})),
        }
    }
    items
}

fn content(content: Value) -> Value {
    match content {
        Value::Array(parts) => parts.into_iter().map(part).collect(),
        other => json::text(&other).into(),
    }
}

fn part(part: Value) -> Value {
    match json::string(&part["type"]) {
        "text" => json!({"type": "input_text", "text": part["text"]}),
        "image_url" => {
            json!({"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"})
        }
        "file" => flattened(json!({"type": "input_file", "input_file": part["file"]})),
        _ => part,
    }
}
