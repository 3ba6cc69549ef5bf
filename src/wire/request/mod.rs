//! A request in any of the protocols, brought to the form of chat completions.

mod chat;
mod dialogue;
mod error;
mod messages;
mod model_name;
mod normalized;
mod responses;
mod sampling;
mod system;

pub use self::dialogue::{Dialogue, Turn};
use self::error::WireError;
pub use self::model_name::model_name;
pub use self::normalized::Request;
pub use self::system::with_prompt;
use super::{Protocol, json};
use crate::model::{HistoryKind, Message};

impl Request {
    pub fn parse(protocol: Protocol, body: &[u8]) -> Result<Self, WireError> {
        match protocol {
            Protocol::Chat => chat::parse(body),
            Protocol::Responses => responses::read(json::parse(body)?),
            Protocol::Messages => messages::read(json::parse(body)?),
        }
    }

    /// None if it has no history.
    pub fn history_kind(&self) -> Option<HistoryKind> {
        match (&self.previous_response, &self.conversation) {
            (Some(_), _) => Some(HistoryKind::PreviousResponse),
            (_, Some(_)) => Some(HistoryKind::Conversation),
            _ => self.messages.iter().any(Message::is_assistant).then_some(HistoryKind::Messages),
        }
    }
}

#[cfg(test)]
mod tests;
