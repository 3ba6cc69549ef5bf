//! A reply in any of the protocols, whole or streamed.

mod chat;
mod messages;
mod responses;

use serde_json::Value;

use super::{Protocol, json, sse};
use crate::model::{Message, Usage};

/// As much of a reply as could be read.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    /// One message for each choice.
    pub output: Vec<Message>,
    /// The input count includes cached tokens.
    pub usage: Usage,
    /// Whether the server came to the end of it.
    pub complete: bool,
    /// Whether it held an error, which a server can send after a status of 200.
    pub failed: bool,
    /// The server's own id, which need not be unique.
    pub id: Option<String>,
    pub model: Option<String>,
    /// One for each choice that gave one, under the names of chat completions.
    pub finish_reasons: Vec<String>,
}

/// Gathers the output of one protocol, and notes all else in the reply as it goes.
trait Reader: Default {
    fn read_whole(&mut self, body: Value, reply: &mut Reply);
    fn read_event(&mut self, name: &str, event: Value, reply: &mut Reply);
    /// `saw_done` tells whether the stream held `[DONE]`.
    fn finish(self, saw_done: bool, reply: &mut Reply);
}

impl Reply {
    /// Goes by the body and not by `content-type`, which some servers get wrong.
    pub fn parse(protocol: Protocol, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        match protocol {
            Protocol::Chat => Self::read::<chat::Choices>(&body),
            Protocol::Responses => Self::read::<responses::Items>(&body),
            Protocol::Messages => Self::read::<messages::Blocks>(&body),
        }
    }

    fn read<R: Reader>(body: &str) -> Self {
        let mut reply = Self::default();
        let mut reader = R::default();
        let mut saw_done = false;
        if body.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
            if let Ok(whole) = json::parse_text(body) {
                reply.failed = is_error(&whole);
                reader.read_whole(whole, &mut reply);
            }
        } else {
            for sse::Event { name, data } in sse::events(body) {
                reply.failed |= name == "error";
                if data.trim() == "[DONE]" {
                    saw_done = true;
                } else if let Ok(event) = json::parse_text::<Value>(&data) {
                    reply.failed |= is_error(&event);
                    let kind = json::name(&event["type"]);
                    reader.read_event(kind.as_deref().unwrap_or(name), event, &mut reply);
                }
            }
        }
        reader.finish(saw_done, &mut reply);
        reply.complete &= !reply.output.is_empty();
        reply
    }

    fn note_names(&mut self, object: &Value) {
        self.id = self.id.take().or_else(|| json::name(&object["id"]));
        self.model = self.model.take().or_else(|| json::name(&object["model"]));
    }

    /// Counts are running totals, and a later event may leave one out.
    fn note_usage(&mut self, input_tokens: &Value, output_tokens: &Value) {
        self.usage.input_tokens = json::count(input_tokens).or(self.usage.input_tokens);
        self.usage.output_tokens = json::count(output_tokens).or(self.usage.output_tokens);
    }
}

fn is_error(object: &Value) -> bool {
    let has_error = match &object["error"] {
        Value::Object(fields) => !fields.is_empty(),
        Value::String(text) => !text.is_empty(),
        other => other == true,
    };
    has_error || object["type"] == "error" || object["object"] == "error"
}

/// A reason to stop, under the name that chat completions have for it.
pub(super) fn finish_reason(reason: &str) -> String {
    match reason {
        "end_turn" | "stop_sequence" | "completed" => "stop",
        "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => "length",
        "tool_use" | "tool_call" => "tool_calls",
        "refusal" => "content_filter",
        other => other,
    }
    .into()
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
