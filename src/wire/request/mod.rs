//! A request in any of the protocols, brought to the form of chat completions.

mod chat;
mod messages;
mod model_name;
mod responses;
mod sampling;
mod system;

use serde_json::{Map, Value};

pub use self::model_name::model_name;
pub use self::system::with_prompt;
use super::content::is_system;
use super::{Protocol, json};
use crate::model::Message;

#[derive(Debug, Default)]
pub struct Request {
    pub model: Option<String>,
    /// The leading system and developer messages, wherever the protocol puts them.
    pub system: Vec<Message>,
    /// The messages after those.
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    /// Under the names and in the shapes of chat completions.
    pub sampling: Map<String, Value>,
    /// The end user, if the agent names one.
    pub user: Option<String>,
    pub stream: bool,
    /// In Responses, the reply that this goes on from. The provider then holds the history.
    pub previous_response: Option<String>,
    /// In Responses, the stored conversation that holds the history.
    pub conversation: Option<String>,
}

/// Why a request could not be read. It is logged, so it never quotes the body.
#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("the request is not JSON: {0}")]
    Syntax(String),
    #[error(
        "the request has a missing or mistyped value at line {line} column {column}; \
         it must be an object with a list of `messages`, each with a `role`"
    )]
    Shape { line: usize, column: usize },
    #[error("in the request, {place} must be {expected}")]
    Field { place: String, expected: &'static str },
}

impl WireError {
    fn field(place: impl Into<String>, expected: &'static str) -> Self {
        Self::Field { place: place.into(), expected }
    }
}

impl From<serde_json::Error> for WireError {
    fn from(error: serde_json::Error) -> Self {
        // The text of a data error quotes the value.
        if error.is_data() {
            Self::Shape { line: error.line(), column: error.column() }
        } else {
            Self::Syntax(error.to_string())
        }
    }
}

impl Request {
    pub fn parse(protocol: Protocol, body: &[u8]) -> Result<Self, WireError> {
        match protocol {
            Protocol::Chat => chat::parse(body),
            Protocol::Responses => responses::read(json::parse(body)?),
            Protocol::Messages => messages::read(json::parse(body)?),
        }
    }

    /// From messages in chat form, and an object of the request's other fields under chat's names.
    pub(super) fn new(messages: Vec<Message>, mut fields: Value) -> Self {
        let request = Self::without_sampling(messages, &mut fields);
        Self { sampling: sampling::of_request(fields, request.user.as_deref()), ..request }
    }

    /// The same from a data set's line or a span, of whose fields only some are the request's.
    pub(super) fn from_record(messages: Vec<Message>, mut fields: Value) -> Self {
        let request = Self::without_sampling(messages, &mut fields);
        Self { sampling: sampling::of_record(fields, request.user.as_deref()), ..request }
    }

    fn without_sampling(mut messages: Vec<Message>, fields: &mut Value) -> Self {
        let leading = messages.iter().take_while(|message| is_system(message)).count();
        Self {
            model: json::name(&fields["model"]),
            system: messages.drain(..leading).collect(),
            messages,
            tools: json::into_list(json::take(fields, "tools")),
            user: json::name(&fields["safety_identifier"]).or_else(|| json::name(&fields["user"])),
            stream: fields["stream"] == true,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests;
