//! A reply in any of the protocols, whole or streamed.

mod chat;
mod converse;
mod gemini;
mod messages;
mod normalized;
mod ollama;
mod reader;
mod responses;

use serde_json::Value;

pub use self::normalized::Reply;
pub(super) use self::reader::finish_reason;
use self::reader::{Reader, is_error};
use super::{Dialect, Protocol, event_stream, json, sse};

impl Reply {
    /// Goes by the body and not by `content-type`, which some servers get wrong.
    pub fn parse(dialect: impl Into<Dialect>, body: &[u8]) -> Self {
        match dialect.into() {
            Dialect::Plain(Protocol::Chat) => Self::read::<chat::Choices>(body),
            Dialect::Plain(Protocol::Responses) | Dialect::ResponsesOverWebSocket => {
                Self::read::<responses::Items>(body)
            }
            Dialect::Plain(Protocol::Messages) | Dialect::ClaudeOnCloud => {
                Self::read::<messages::Blocks>(body)
            }
            Dialect::Converse => Self::read::<converse::Converse>(body),
            Dialect::Gemini => Self::read::<gemini::Candidates>(body),
            Dialect::Ollama => Self::read::<ollama::Pieces>(body),
        }
    }

    fn read<R: Reader>(bytes: &[u8]) -> Self {
        let mut reply = Self::default();
        let mut reader = R::default();
        let mut saw_done = false;
        let body = json::lossy_text(bytes);
        let start = body.trim_start_matches('\u{feff}').trim_start();
        if event_stream::is_one(bytes) {
            event_stream::events(bytes).for_each(|(name, event)| reply.add_event(&mut reader, &name, event));
        } else if start.starts_with(['{', '[']) {
            match json::parse_text(start) {
                // Google streams so, unless it is asked for server-sent events.
                Ok(Value::Array(events)) => {
                    events.into_iter().for_each(|it| reply.add_event(&mut reader, "", it))
                }
                Ok(whole) => {
                    reply.failed = is_error(&whole);
                    reader.read_whole(whole, &mut reply);
                }
                Err(_) if R::HAS_A_LINE_FOR_EACH_EVENT => {
                    start
                        .lines()
                        .flat_map(json::parse_text)
                        .for_each(|it| reply.add_event(&mut reader, "", it));
                }
                Err(_) => {}
            }
        } else {
            for sse::Event { name, data } in sse::events(&body) {
                saw_done |= data.trim() == "[DONE]";
                match json::parse_text(&data) {
                    Ok(event) => reply.add_event(&mut reader, name, event),
                    Err(_) => reply.failed |= name == "error",
                }
            }
        }
        reader.finish(saw_done, &mut reply);
        reply.complete &= !reply.output.is_empty();
        reply
    }

    fn add_event(&mut self, reader: &mut impl Reader, name: &str, event: Value) {
        self.failed |= name == "error" || is_error(&event);
        let kind = json::name(&event["type"]);
        reader.read_event(kind.as_deref().unwrap_or(name), event, self);
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
