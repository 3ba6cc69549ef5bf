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

impl Request {
    pub fn parse(protocol: Protocol, body: &[u8]) -> Result<Self, WireError> {
        match protocol {
            Protocol::Chat => chat::parse(body),
            Protocol::Responses => responses::read(json::parse(body)?),
            Protocol::Messages => messages::read(json::parse(body)?),
        }
    }
}

#[cfg(test)]
mod tests;
