//! A chat completion's reply, whole or streamed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::sse;
use crate::model::{Message, ToolCall, Usage, text_of};

/// As much of a reply as could be read.
#[derive(Debug, Default, PartialEq)]
pub struct ChatReply {
    /// One message for each choice.
    pub output: Vec<Message>,
    pub usage: Usage,
    /// Whether the server came to the end of it.
    pub complete: bool,
    /// Whether it held an error, which a server can send after a status of 200.
    pub failed: bool,
}

impl ChatReply {
    /// Goes by the body and not by `content-type`, which some servers get wrong.
    pub fn parse(body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let mut reading = Reading::default();
        if body.trim_start().starts_with('{') {
            reading.ended = reading.add(&body, "message");
        } else {
            for data in sse::data(&body) {
                if data.trim() == "[DONE]" {
                    reading.ended = true;
                } else {
                    reading.add(&data, "delta");
                }
            }
        }
        reading.finish()
    }
}

#[derive(Default)]
struct Reading {
    choices: BTreeMap<u64, Choice>,
    usage: Usage,
    ended: bool,
    failed: bool,
}

impl Reading {
    /// Takes in one JSON object, whose choices hold their part under `key`. False if it is not JSON.
    fn add(&mut self, json: &str, key: &str) -> bool {
        let Ok(object) = serde_json::from_str::<Value>(json) else { return false };
        self.failed |= !object["error"].is_null();
        // Counts are running totals, and a later event may leave one out.
        self.usage.input_tokens = object["usage"]["prompt_tokens"].as_u64().or(self.usage.input_tokens);
        self.usage.output_tokens = object["usage"]["completion_tokens"].as_u64().or(self.usage.output_tokens);
        for (position, part) in (0..).zip(items(&object["choices"])) {
            let choice = self.choices.entry(part["index"].as_u64().unwrap_or(position)).or_default();
            choice.text.push_str(&text_of(&part[key]["content"]));
            for call in items(&part[key]["tool_calls"]) {
                choice.add_tool_call(call, key == "delta");
            }
            choice.finished |= part["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty());
            self.failed |= part["finish_reason"] == "error";
        }
        true
    }

    fn finish(self) -> ChatReply {
        let finished = self.ended || self.choices.values().all(|choice| choice.finished);
        let complete = finished && !self.choices.is_empty();
        let message = |choice: Choice| {
            Message::assistant(choice.text, choice.tool_calls.into_iter().map(|(_, call)| call).collect())
        };
        let output = self.choices.into_values().map(message).collect();
        ChatReply { output, usage: self.usage, complete, failed: self.failed }
    }
}

#[derive(Default)]
struct Choice {
    text: String,
    /// Each with the index that the stream gave it.
    tool_calls: Vec<(Option<u64>, ToolCall)>,
    finished: bool,
}

impl Choice {
    /// Some servers leave out the index, or give every call index 0. So a new id starts a new call.
    fn add_tool_call(&mut self, json: &Value, is_piece: bool) {
        let Ok(piece) = ToolCall::deserialize(json) else { return };
        let index = json["index"].as_u64();
        let continued = self.tool_calls.iter_mut().rev().find(|(known_index, call)| {
            is_piece
                && (index.is_none() || index == *known_index)
                && (piece.id.is_empty() || piece.id == call.id)
        });
        match continued {
            Some((_, call)) => {
                if call.function.name != piece.function.name {
                    call.function.name.push_str(&piece.function.name);
                }
                call.function.arguments.push_str(&piece.function.arguments);
            }
            None => self.tool_calls.push((index, piece)),
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests;
