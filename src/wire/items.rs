//! The items of OpenAI's Responses, as chat messages.

use std::collections::HashSet;

use serde_json::Value;

use super::content::{self, AssistantTurn};
use super::json;
use crate::model::{Message, text_of};

/// Each run of items that the model wrote becomes one assistant message, as it was one reply.
pub fn to_messages(items: Vec<Value>) -> Vec<Message> {
    let mut messages = Vec::new();
    let mut turn: Option<AssistantTurn> = None;
    let mut hosted_calls = HashSet::new();
    for mut item in items {
        if is_hosted(&item) {
            hosted_calls.extend(json::name(&item["call_id"]));
        }
        let kind = json::string(&item["type"]);
        let is_result = kind.ends_with("_output") && !is_hosted(&item);
        let message = if is_result && hosted_calls.contains(json::string(&item["call_id"])) {
            turn.get_or_insert_default().hosted_tools.push(item);
            continue;
        } else if is_result {
            tool_result(item)
        } else if kind == "mcp_approval_response" {
            content::tool_result(
                &item["approval_request_id"],
                json::object([("approve", item["approve"].clone())]).into(),
            )
        } else if item["role"].as_str().is_some_and(|role| role != "assistant") {
            let content = content::convert(json::take(&mut item, "content"), part);
            content::message(json::string(&item["role"]), content)
        } else if item.is_string() {
            content::message("user", item)
        } else {
            if is_reference(&item) {
                turn.get_or_insert_default().references.push(item["id"].take());
            } else if !is_compaction(&item) {
                add_to_turn(turn.get_or_insert_default(), &item);
            }
            continue;
        };
        messages.extend(turn.take().map(AssistantTurn::into_message));
        messages.push(message);
    }
    messages.extend(turn.map(AssistantTurn::into_message));
    messages
}

/// It stands for a history, in a form that only the provider can read.
pub fn is_compaction(item: &Value) -> bool {
    item["type"] == "compaction"
}

/// Its type may be left out.
fn is_reference(item: &Value) -> bool {
    let is_bare = item.as_object().is_some_and(|fields| fields.len() == 1);
    item["id"].is_string() && (is_bare || item["type"] == "item_reference")
}

/// Only a call that the agent has to answer is a tool call.
pub fn add_to_turn(turn: &mut AssistantTurn, item: &Value) {
    let arguments = json::first(item, &["arguments", "input", "action", "actions", "operation"]);
    match json::string(&item["type"]) {
        _ if is_hosted(item) => turn.hosted_tools.push(item.clone()),
        "message" | "" => turn.add_content(&item["content"]),
        "reasoning" => {
            let has_full_text = !json::list(&item["content"]).is_empty();
            // An item with neither is a mere reference to what the provider has stored.
            if has_full_text || json::name(&item["encrypted_content"]).is_some() {
                let fields = ["type", "id", "summary", "content", "encrypted_content"];
                turn.signed_reasoning.push(json::object(fields.map(|key| (key, item[key].clone()))).into());
            }
            for part in json::list(&item[if has_full_text { "content" } else { "summary" }]) {
                if !turn.reasoning.is_empty() {
                    turn.reasoning.push_str("\n\n");
                }
                turn.reasoning.push_str(&text_of(&part["text"]));
            }
        }
        "function_call" | "custom_tool_call" | "mcp_approval_request" => {
            turn.add_tool_call(json::first(item, &["call_id", "id"]), json::string(&item["name"]), arguments);
        }
        kind @ ("computer_call" | "local_shell_call" | "shell_call" | "apply_patch_call"
        | "tool_search_call") => {
            turn.add_tool_call(&item["call_id"], kind.trim_end_matches("_call"), arguments);
        }
        kind if kind.ends_with("_call") || kind.ends_with("_call_output") => {
            turn.hosted_tools.push(item.clone())
        }
        _ => {}
    }
}

/// Some tools can run on either side, and their items say which.
pub fn is_hosted(item: &Value) -> bool {
    item["execution"] == "server" || item["environment"]["type"] == "container_reference"
}

fn tool_result(mut item: Value) -> Message {
    let output = json::take(&mut item, "output");
    let content = match output {
        Value::Null => json::text(&item["tools"]).into(),
        _ if output["type"] == "computer_screenshot" => vec![part(output)].into(),
        _ if json::list(&output).iter().any(|part| part["type"].is_null()) => output.to_string().into(),
        _ => content::convert(output, part),
    };
    content::tool_result(json::first(&item, &["call_id", "id"]), content)
}

fn part(mut part: Value) -> Value {
    match json::string(&part["type"]) {
        "input_text" | "output_text" | "text" => content::text_part(json::take(&mut part, "text")),
        "input_image" | "computer_screenshot" if part["image_url"].is_string() => {
            content::image_part(json::take(&mut part, "image_url"))
        }
        "input_image" | "computer_screenshot" | "input_file" => {
            let fields = ["filename", "file_data", "file_id", "file_url"];
            content::typed("file", json::object(fields.map(|key| (key, json::take(&mut part, key)))).into())
        }
        _ => part,
    }
}
