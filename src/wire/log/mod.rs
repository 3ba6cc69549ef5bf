//! One line of a log to import: a chat, a request with its response, or a batch of spans.

mod chat;
mod flattened;
mod genai;
mod otlp;
mod pair;
mod span;

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use super::{Reply, Request, json};

const SHAPES: &str = "each line must be one JSON object with `messages`, with `request` and `response`, \
                      or with `resourceSpans`";

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a line is taken apart as soon as it is read")]
pub enum LogLine {
    /// A whole conversation.
    Chat {
        request: Request,
        /// The line as it was written, less its messages and any list of tools, so that export can give it back.
        line_fields: Map<String, Value>,
    },
    /// Single calls, oldest first, still to be linked into episodes.
    Calls(Vec<LoggedCall>),
}

#[derive(Debug)]
pub struct LoggedCall {
    /// A pair's `id`, or a span's trace id followed by its span id.
    pub id: Option<String>,
    pub at: Option<DateTime<Utc>>,
    /// The log's own name for the episode.
    pub label: Option<String>,
    /// In lower-case hex.
    pub trace_id: Option<String>,
    pub request: Request,
    pub reply: Reply,
}

impl LogLine {
    /// Also gives one message for each model span that was left out. Each message has a cause and a fix.
    pub fn parse(line: &[u8]) -> Result<(Self, Vec<String>), String> {
        let line: Value = json::parse(line).map_err(|error| {
            format!("{}; {SHAPES}", error.to_string().replace(" at line 1 column ", " at column "))
        })?;
        let has = |key| !line[key].is_null();
        if has("resourceSpans") || has("resource_spans") {
            let (calls, left_out) = otlp::read(&line)?;
            Ok((Self::Calls(calls), left_out))
        } else if let Some(key) = chat::MESSAGES_KEYS.into_iter().find(|key| has(key)) {
            Ok((chat::read(line, key)?, Vec::new()))
        } else if has("request") {
            Ok((Self::Calls(vec![pair::read(line)?]), Vec::new()))
        } else {
            Err(format!("the line has none of the known shapes; {SHAPES}"))
        }
    }
}

#[cfg(test)]
mod span_tests;
#[cfg(test)]
mod tests;
