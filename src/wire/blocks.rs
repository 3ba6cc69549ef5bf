//! Anthropic's content blocks, as chat messages.

use serde_json::Value;

use super::content::{self, AssistantTurn};
use super::json;
use crate::model::Message;

/// Adds one of Anthropic's messages. Its tool results come first, each as a message of its own.
pub fn add_message(messages: &mut Vec<Message>, role: &str, content: Value) {
    if role == "assistant" {
        let mut turn = AssistantTurn::default();
        turn.add_content(&content);
        return messages.push(turn.into_message());
    }
    let Value::Array(blocks) = content else { return messages.push(content::message(role, content)) };
    let (results, others): (Vec<_>, Vec<_>) =
        blocks.into_iter().partition(|block| block["type"] == "tool_result");
    let has_only_results = others.is_empty() && !results.is_empty();
    messages.extend(results.into_iter().map(tool_result));
    if !has_only_results {
        messages.push(content::message(role, content::convert(others.into(), part)));
    }
}

/// Whether the content has a block that chat completions do not have.
pub fn are_in(content: &Value) -> bool {
    json::list(content).iter().any(|block| {
        matches!(json::string(&block["type"]), "tool_use" | "tool_result") || block["source"].is_object()
    })
}

fn tool_result(mut block: Value) -> Message {
    let content = content::convert(json::take(&mut block, "content"), part);
    let mut message = content::tool_result(&block["tool_use_id"], content);
    if block["is_error"] == true {
        message.other_fields.insert("is_error".into(), true.into());
    }
    message
}

fn part(mut block: Value) -> Value {
    let mut source = json::take(&mut block, "source");
    let data =
        (source["type"] == "base64").then(|| content::data_url(&source["media_type"], &source["data"]));
    match json::string(&block["type"]) {
        "text" => content::text_part(json::take(&mut block, "text")),
        "image" if source["type"] != "file" => {
            content::image_part(data.unwrap_or_else(|| json::take(&mut source, "url")))
        }
        "image" | "document" => {
            let data = data.unwrap_or_else(|| json::first(&source, &["data", "content"]).clone());
            let file = json::object([
                ("filename", json::take(&mut block, "title")),
                ("file_data", data),
                ("file_id", json::take(&mut source, "file_id")),
                ("file_url", json::take(&mut source, "url")),
            ]);
            content::typed("file", file.into())
        }
        _ => {
            if let Some(fields) = block.as_object_mut() {
                // Clients move this mark from call to call, which would make equal histories differ.
                fields.shift_remove("cache_control");
                fields.shift_remove("source");
                fields.extend(json::object([("source", source)]));
            }
            block
        }
    }
}
