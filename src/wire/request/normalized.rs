//! A request in the one form that all protocols are read into.

use serde_json::{Map, Value};

use super::sampling;
use crate::model::Message;
use crate::wire::json;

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
    /// In Responses, whether the reply is to be fetched later.
    pub is_in_background: bool,
    /// The client's own notes on the call, from which `identify` sets the fields below.
    pub metadata: Value,
    /// The client's name for a conversation, its sub-agents and its side calls together.
    pub session: Option<String>,
    /// Whether the client asks for its own ends, as for a title or a summary, and shows the user no turn.
    pub is_side_call: bool,
    /// Whether a summary has taken the place of its history.
    pub is_summarised: bool,
}

impl Request {
    /// From messages in chat form, and an object of the request's other fields under chat's names.
    pub(in crate::wire) fn new(messages: Vec<Message>, mut fields: Value) -> Self {
        let request = Self::without_sampling(messages, &mut fields);
        Self { sampling: sampling::of_request(fields, request.user.as_deref()), ..request }
    }

    /// The same from a data set's line or a span, of whose fields only some are the request's.
    pub(in crate::wire) fn from_record(messages: Vec<Message>, mut fields: Value) -> Self {
        let request = Self::without_sampling(messages, &mut fields);
        Self { sampling: sampling::of_record(fields, request.user.as_deref()), ..request }
    }

    fn without_sampling(mut messages: Vec<Message>, fields: &mut Value) -> Self {
        let leading = messages.iter().take_while(|message| message.is_system()).count();
        Self {
            model: json::name(&fields["model"]),
            system: messages.drain(..leading).collect(),
            messages,
            tools: json::into_list(json::take(fields, "tools")),
            user: json::name(&fields["safety_identifier"]).or_else(|| json::name(&fields["user"])),
            stream: fields["stream"] == true,
            metadata: json::first(fields, &["client_metadata", "metadata"]).clone(),
            ..Self::default()
        }
    }
}
