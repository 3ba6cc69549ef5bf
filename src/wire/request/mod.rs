//! A request in any of the protocols, brought to the form of chat completions.

mod chat;
mod dialogue;
mod error;
mod gemini;
mod layout;
mod messages;
mod model_name;
mod normalized;
mod ollama;
mod responses;
mod sampling;
mod system;

pub use self::dialogue::{Dialogue, Turn};
use self::error::WireError;
pub use self::layout::{Layout, Section};
pub use self::model_name::model_name;
pub use self::normalized::Request;
pub use self::ollama::with_arguments_as_objects;
pub use self::system::with_prompt;
use super::{Dialect, Protocol, converse, json};
use crate::model::{HistoryKind, Message};

impl Request {
    pub fn parse(dialect: impl Into<Dialect>, body: &[u8]) -> Result<Self, WireError> {
        match dialect.into() {
            Dialect::Plain(Protocol::Chat) => chat::parse(body),
            Dialect::Plain(Protocol::Responses) | Dialect::ResponsesOverWebSocket => {
                responses::read(json::parse(body)?)
            }
            Dialect::Plain(Protocol::Messages) | Dialect::ClaudeOnCloud => messages::read(json::parse(body)?),
            Dialect::Converse => messages::read(converse::request(&json::parse(body)?)),
            Dialect::Gemini => gemini::read(&json::parse(body)?),
            Dialect::Ollama => ollama::read(json::parse(body)?),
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
