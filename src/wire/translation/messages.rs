//! A request to Anthropic's Messages.

use serde_json::{Value, json};

use super::common::{self, group};
use crate::model::Message;
use crate::wire::json;

/// For a request with no limit, since Anthropic requires one.
pub const USUAL_MAX_TOKENS: u64 = 4096;

pub fn write(mut request: Value) -> Value {
    let mut messages = common::take_messages(&mut request);
    let leading = messages.iter().take_while(|message| message.is_system()).count();
    let mut system: Vec<_> = messages.drain(..leading).flat_map(|message| blocks(message.content)).collect();
    // Every rollout repeats the tools and the system prompt, and Anthropic caches only what is marked.
    if let Some(Value::Object(last)) = system.last_mut() {
        last.insert("cache_control".into(), json!({"type": "ephemeral"}));
    }
    request["system"] = Some(system).filter(|it| !it.is_empty()).into();
    request["messages"] = turns(messages).into();
    if let Some(Value::Array(tools)) = request.get_mut("tools") {
        tools.iter_mut().for_each(|it| *it = tool(it.take()));
    }
    write_settings(&mut request);
    common::finished(request)
}

fn write_settings(request: &mut Value) {
    let thinking_tokens = request["thinking"]["budget_tokens"].as_u64().unwrap_or_default();
    let limit = common::take_token_limit(request);
    request["max_tokens"] = limit.unwrap_or(USUAL_MAX_TOKENS.saturating_add(thinking_tokens)).into();
    request["stop_sequences"] = match json::take(request, "stop") {
        one @ Value::String(_) => json!([one]),
        several => several,
    };
    let is_one_at_a_time = json::take(request, "parallel_tool_calls") == false;
    request["tool_choice"] = tool_choice(&request["tool_choice"], is_one_at_a_time);
    let schema = json::take(request, "response_format")["json_schema"].get("schema").cloned();
    let format = schema.map(|schema| json!({"type": "json_schema", "schema": schema}));
    request["output_config"] =
        group([("effort", json::take(request, "reasoning_effort")), ("format", format.into())]);
    // Reading `thinking` set this switch.
    if request["thinking"].is_object()
        && let Value::Object(mut switches) = json::take(request, "chat_template_kwargs")
    {
        switches.shift_remove("enable_thinking");
        request["chat_template_kwargs"] = Some(switches).filter(|it| !it.is_empty()).into();
    }
}

fn tool_choice(choice: &Value, is_one_at_a_time: bool) -> Value {
    let mut choice = match choice.as_str() {
        Some("none") => return json!({"type": "none"}),
        Some("required") => json!({"type": "any"}),
        _ if choice.is_object() => json!({"type": "tool", "name": choice["function"]["name"]}),
        None if !is_one_at_a_time => return Value::Null,
        _ => json!({"type": "auto"}),
    };
    if is_one_at_a_time {
        choice["disable_parallel_tool_use"] = true.into();
    }
    choice
}

/// A tool that Anthropic defines has no chat form, and is as it was.
fn tool(mut tool: Value) -> Value {
    let Some(function) = tool.get_mut("function") else { return tool };
    let mut field = |key| json::take(function, key);
    let schema = Some(field("parameters")).filter(Value::is_object).unwrap_or(json!({"type": "object"}));
    group([
        ("name", field("name")),
        ("description", field("description")),
        ("input_schema", schema),
        ("strict", field("strict")),
    ])
}

/// All the results of one reply's calls must be in one turn, and no turn may be empty.
fn turns(messages: Vec<Message>) -> Vec<Value> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let (role, content) = match message.role.as_str() {
            "assistant" => ("assistant", reply(message)),
            "tool" => ("user", vec![tool_result(message)]),
            _ => ("user", blocks(message.content)),
        };
        match turns.last_mut() {
            _ if content.is_empty() => {}
            Some((last, earlier)) if *last == role => earlier.extend(content),
            _ => turns.push((role, content)),
        }
    }
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn reply(message: Message) -> Vec<Value> {
    let mut content = common::signed_reasoning(&message, &["thinking", "redacted_thinking"]);
    // Servers of open models sign nothing.
    if let (true, Some(text)) = (content.is_empty(), message.other_fields.get("reasoning_content")) {
        content.push(json!({"type": "thinking", "thinking": text, "signature": ""}));
    }
    content.extend(blocks(message.text().into()));
    content.extend(message.tool_calls.into_iter().map(|call| {
        let input = Some(json::unquoted(call.function.arguments.into())).filter(Value::is_object);
        json!({"type": "tool_use", "id": call.id, "name": call.function.name, "input": input.unwrap_or(json!({}))})
    }));
    content
}

fn tool_result(mut message: Message) -> Value {
    group([
        ("type", "tool_result".into()),
        ("tool_use_id", message.tool_call_id.into()),
        (
            "content",
            if message.content.is_array() { blocks(message.content).into() } else { message.content },
        ),
        ("is_error", message.other_fields.remove("is_error").into()),
    ])
}

/// Anthropic refuses a blank text.
fn blocks(content: Value) -> Vec<Value> {
    let is_blank = |part: &Value| part["type"] == "text" && json::string(&part["text"]).trim().is_empty();
    common::parts(content).into_iter().filter(|part| !is_blank(part)).map(block).collect()
}

fn block(part: Value) -> Value {
    let file = &part["file"];
    match json::string(&part["type"]) {
        "image_url" => json!({"type": "image", "source": source_at(&part["image_url"]["url"])}),
        "file" => {
            let source = match json::first(file, &["file_data", "file_url"]) {
                Value::Null => json!({"type": "file", "file_id": file["file_id"]}),
                list @ Value::Array(_) => json!({"type": "content", "content": list}),
                url if file["file_data"].is_null() || base64(url).is_some() => source_at(url),
                text => json!({"type": "text", "media_type": "text/plain", "data": text}),
            };
            group([("type", "document".into()), ("source", source), ("title", file["filename"].clone())])
        }
        _ => part,
    }
}

fn source_at(url: &Value) -> Value {
    match base64(url) {
        Some((media_type, data)) => json!({"type": "base64", "media_type": media_type, "data": data}),
        None => json!({"type": "url", "url": url}),
    }
}

/// The media type and the data of a data URL.
fn base64(url: &Value) -> Option<(&str, &str)> {
    url.as_str()?.strip_prefix("data:")?.split_once(";base64,")
}
