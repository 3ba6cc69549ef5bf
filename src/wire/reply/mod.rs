//! A reply in any of the protocols, whole or streamed.

mod chat;
mod messages;
mod normalized;
mod reader;
mod responses;

use serde_json::Value;

pub use self::normalized::Reply;
pub(super) use self::reader::finish_reason;
use self::reader::{Reader, is_error};
use super::{Protocol, json, sse};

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
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
