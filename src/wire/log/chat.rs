//! A line that holds a whole conversation, and the messages of any log.

use serde::Deserialize;
use serde_json::Value;

use super::{LogLine, ai_sdk_parts, langchain};
use crate::model::Message;
use crate::wire::{Request, blocks, content, json};

/// The second is ShareGPT's.
pub const MESSAGES_KEYS: [&str; 2] = ["messages", "conversations"];

pub fn read(mut line: Value, messages_key: &str) -> Result<LogLine, String> {
    let written = line.as_object_mut().and_then(|fields| fields.shift_remove(messages_key));
    let mut messages = read_messages(written.unwrap_or_default(), messages_key)?;
    if !messages.iter().any(Message::is_assistant) {
        return Err("no message has the role `assistant`, so there is nothing to learn from; \
                    add the model's replies to the list"
            .into());
    }
    let has_system = messages[0].is_system();
    if !has_system && !crate::model::text_of(&line["system"]).is_empty() && !line["system"].is_object() {
        let mut system = Vec::new();
        blocks::add_message(&mut system, "system", line["system"].clone());
        messages.splice(..0, system);
    }
    let mut line_fields = line.as_object().cloned().unwrap_or_default();
    if !json::list(&line["tools"]).is_empty() {
        line_fields.shift_remove("tools");
    }
    line["tools"] = match json::unquoted(line["tools"].take()) {
        Value::Array(tools) => tools.into_iter().map(content::tool).collect(),
        none if none.is_null() || none == "" => Value::Null,
        _ => return Err("`tools` is not a list; give a list of tool schemas, or leave it out".into()),
    };
    Ok(LogLine::Chat { request: Request::from_record(messages, line), line_fields })
}

/// Reads a list of messages, or a string that holds one. `place` names it in an error.
pub fn read_messages(list: Value, place: &str) -> Result<Vec<Message>, String> {
    let Value::Array(list) = json::unquoted(list) else {
        return Err(format!("`{place}` is not a list; give a list of objects with `role` and `content`"));
    };
    let mut messages = Vec::new();
    for (index, written) in list.into_iter().enumerate() {
        add_message(&mut messages, written).map_err(|fault| format!("in `{place}[{index}]`, {fault}"))?;
    }
    Ok(messages)
}

fn add_message(messages: &mut Vec<Message>, written: Value) -> Result<(), String> {
    let Value::Object(fields) = written else {
        return Err("the message is not an object; give one with `role` and `content`".into());
    };
    let mut fields = langchain::unwrapped(fields);
    // ShareGPT's and LangChain's names for the two fields.
    for (key, alias) in [("role", "from"), ("role", "type"), ("content", "value")] {
        if !fields.contains_key(key)
            && let Some(value) = fields.shift_remove(alias)
        {
            fields.insert(key.into(), value);
        }
    }
    let has_body =
        ["content", "tool_calls", "function_call", "refusal"].iter().any(|key| fields.contains_key(*key));
    if !has_body
        && let Some(key) = ["text", "parts", "message", "data"].iter().find(|key| fields.contains_key(**key))
    {
        return Err(format!("there is `{key}` but no `content`; put the message's text under `content`"));
    }
    let mut message = Message::deserialize(Value::Object(fields)).map_err(|error| {
        format!("{error}; a message needs a `role`, and any `tool_calls` must be a list of objects")
    })?;
    message.role = role(&message.role)?.into();
    if ai_sdk_parts::are_in(&message.content) {
        ai_sdk_parts::add_message(messages, &message.role, json::list(&message.content));
    } else if blocks::are_in(&message.content)
        && message.tool_calls.is_empty()
        && message.tool_call_id.is_none()
    {
        blocks::add_message(messages, &message.role, message.content);
    } else {
        messages.push(message);
    }
    Ok(())
}

/// The chat role that a log means by a name.
pub fn role(name: &str) -> Result<&'static str, String> {
    Ok(match name.trim().to_ascii_lowercase().as_str() {
        "system" => "system",
        "developer" => "developer",
        "user" | "human" => "user",
        "assistant" | "ai" | "gpt" | "model" | "bot" | "chatbot" => "assistant",
        "tool" | "observation" | "ipython" => "tool",
        "function" => "function",
        _ => {
            let known = "system, developer, user, assistant, tool, function";
            return Err(format!(
                "the role {:?} is unknown; use one of {known}",
                name.chars().take(40).collect::<String>()
            ));
        }
    })
}
