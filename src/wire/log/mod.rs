//! One line of a log to import: a chat, a request with its response, or a batch of spans.

mod chat;
mod flattened;
mod genai;
mod line;
mod otlp;
mod outcome;
mod pair;
mod span;
mod span_call;

use serde_json::Value;

pub use self::line::{LogLine, LoggedCall};
pub use self::outcome::has_failed;
use super::json;

const SHAPES: &str = "each line must be one JSON object with `messages`, with `request` and `response`, \
                      or with `resourceSpans`";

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
