//! A request to Anthropic's Messages.

use serde_json::{Value, json};

use super::Request;
use super::error::WireError;
use crate::wire::{blocks, content, json};

/// Chat completions have no such fields. What they say of sampling is translated.
const OWN_FIELDS: [&str; 8] = [
    "output_config",
    "output_format",
    "context_management",
    "anthropic_version",
    "anthropic_beta",
    "betas",
    "inference_geo",
    "speed",
];

pub fn read(mut body: Value) -> Result<Request, WireError> {
    let Value::Array(written) = json::take(&mut body, "messages") else {
        return Err(WireError::field("`messages`", "a list"));
    };
    let mut messages = Vec::new();
    let system = body["system"].take();
    if !json::string(&system).is_empty() || !json::list(&system).is_empty() {
        blocks::add_message(&mut messages, "system", system);
    }
    for (index, mut message) in written.into_iter().enumerate() {
        let content = json::take(&mut message, "content");
        let no_role = || WireError::field(format!("`messages[{index}].role`"), "a string");
        blocks::add_message(&mut messages, message["role"].as_str().ok_or_else(no_role)?, content);
    }
    body["tools"] = json::into_list(body["tools"].take()).into_iter().map(content::tool).collect();
    body["user"] = body["metadata"]["user_id"].clone();
    body["stop"] = body["stop_sequences"].take();
    body["reasoning_effort"] = body["output_config"]["effort"].clone();
    body["response_format"] = response_format(&body);
    body["parallel_tool_calls"] =
        body["tool_choice"]["disable_parallel_tool_use"].as_bool().map(|off| !off).into();
    body["tool_choice"] = tool_choice(&body["tool_choice"]);
    // Servers of open models take `thinking` only here. In chat completions it is the template's switch.
    if let Some(is_on) = body["thinking"]["type"].as_str().map(|kind| kind != "disabled") {
        let mut switches = body["chat_template_kwargs"].as_object().cloned().unwrap_or_default();
        switches.entry("enable_thinking").or_insert(is_on.into());
        body["chat_template_kwargs"] = switches.into();
    }
    for key in OWN_FIELDS {
        json::take(&mut body, key);
    }
    Ok(Request::new(messages, body))
}

fn tool_choice(choice: &Value) -> Value {
    match json::string(&choice["type"]) {
        "any" => "required".into(),
        "tool" => content::typed("function", json!({"name": choice["name"]})),
        _ => choice["type"].clone(),
    }
}

fn response_format(body: &Value) -> Value {
    let formats = [&body["output_config"]["format"], &body["output_format"]];
    let schema = formats.into_iter().find_map(|format| format.get("schema"));
    // Chat completions require a name, which Anthropic's form lacks.
    schema.map(|schema| content::typed("json_schema", json!({"name": "output", "schema": schema}))).into()
}
