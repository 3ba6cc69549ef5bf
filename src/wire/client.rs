//! What a client says about a call, besides the call: whose it is, of which session, and what it is for.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use super::{Request, json};
use crate::model::Message;

const USER_HEADERS: [&str; 5] = [
    "x-outrigger-user",
    "x-litellm-end-user-id",
    "x-litellm-customer-id",
    "helicone-user-id",
    "x-openwebui-user-id",
];
const SESSION_HEADERS: [&str; 8] = [
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "x-session-id",
    "x-litellm-session-id",
    "helicone-session-id",
    "x-openwebui-chat-id",
    "x-conversation-id",
];
/// OpenTelemetry's, as `user.id=ann,session.id=7`.
const BAGGAGE: &str = "baggage";
/// JSON, in a header and again in the body.
const CODEX_TURN: &str = "x-codex-turn-metadata";
const USER_FIELDS: [&str; 3] = ["user_id", "userId", "x-codex-installation-id"];
const SESSION_FIELDS: [&str; 5] = ["session_id", "sessionId", "thread_id", "conversation_id", "chat_id"];

/// What clients ask for by themselves, in the user's place. Each is near the start of its message.
const SIDE_REQUESTS: [&str; 5] = [
    "[SUGGESTION MODE",
    "Your task is to create a detailed summary of the conversation so far",
    "Your task is to create a detailed summary of this conversation",
    "You are performing a CONTEXT CHECKPOINT COMPACTION",
    "word title for the following conversation",
];
const SIDE_REQUEST_BYTES: usize = 1000;
/// How clients open the summary that takes a history's place.
const SUMMARY_OPENINGS: [&str; 2] = [
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
];

/// Whether `Request::identify` reads the header of this name.
pub fn is_client_header(name: &str) -> bool {
    USER_HEADERS.contains(&name) || SESSION_HEADERS.contains(&name) || name == BAGGAGE || name == CODEX_TURN
}

impl Request {
    /// Sets its user, its session and its purpose. The body counts before the headers, which a gateway may have set.
    pub fn identify(&mut self, headers: &[(String, String)]) {
        let header = |name: &str| headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        let baggage = |key: &str| {
            let members = header(BAGGAGE)?;
            let value = members.split(',').find_map(|it| it.trim().strip_prefix(key)?.strip_prefix('='))?;
            Some(percent_encoding::percent_decode_str(value.split(';').next()?).decode_utf8_lossy().into())
        };
        let field = |names: &[&str]| names.iter().find_map(|name| json::name(&self.metadata[name]));
        let turn = json::unquoted(field(&[CODEX_TURN]).or_else(|| header(CODEX_TURN)).into());

        let named = self.user.take().or_else(|| field(&USER_FIELDS));
        let (user, session) = named.as_deref().and_then(person_and_session).unzip();
        self.user = user
            .or(named)
            .or_else(|| USER_HEADERS.into_iter().find_map(header))
            .or_else(|| baggage("user.id"))
            .or_else(|| json::name(&turn["installation_id"]));
        self.session = session
            .or_else(|| field(&SESSION_FIELDS))
            .or_else(|| SESSION_HEADERS.into_iter().find_map(header))
            .or_else(|| baggage("session.id"));

        let new = self.messages.iter().rev().take_while(|message| !message.is_assistant());
        let is_ping = self.session.is_some() && self.sampling.get("max_tokens").is_some_and(|it| it == 1);
        self.is_side_call =
            is_ping || turn["request_kind"] == "compaction" || new.into_iter().any(is_side_request);
        self.is_summarised |= self.messages.iter().flat_map(users_texts).any(opens_a_summary);
    }
}

/// Claude Code puts both into one id: as JSON, or as `user_DEVICE_account_ACCOUNT_session_SESSION`. A person may
/// have several devices, so the account counts first.
pub fn person_and_session(id: &str) -> Option<(String, String)> {
    if let Ok(ids) = serde_json::from_str::<Value>(id) {
        let person = ["account_uuid", "user_id", "device_id"].iter().find_map(|key| json::name(&ids[key]));
        return person.zip(json::name(&ids["session_id"]));
    }
    let (device, rest) = id.strip_prefix("user_")?.split_once("_account_")?;
    let (account, session) = rest.split_once("_session_")?;
    Some((if account.is_empty() { device } else { account }.into(), session.into()))
}

fn users_texts(message: &Message) -> impl Iterator<Item = &str> {
    let parts = json::list(&message.content).iter().filter_map(|part| part["text"].as_str());
    message.content.as_str().into_iter().chain(parts).filter(|_| message.role == "user")
}

fn is_side_request(message: &Message) -> bool {
    static FINDERS: LazyLock<[Finder; 5]> = LazyLock::new(|| SIDE_REQUESTS.map(Finder::new));
    users_texts(message).any(|text| {
        let start = &text[..text.floor_char_boundary(SIDE_REQUEST_BYTES)];
        // Open WebUI asks so for titles, tags and follow-ups.
        let is_task = start.starts_with("### Task:") && text.trim_end().ends_with("</chat_history>");
        is_task || FINDERS.iter().any(|request| request.find(start.as_bytes()).is_some())
    })
}

fn opens_a_summary(text: &str) -> bool {
    SUMMARY_OPENINGS.iter().any(|opening| text.starts_with(opening))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::Protocol;

    fn identified(mut body: Value, headers: &[(&str, &str)]) -> Request {
        if body["messages"].is_null() {
            body["messages"] = json!([]);
        }
        let mut request = Request::parse(Protocol::Chat, body.to_string().as_bytes()).unwrap();
        request
            .identify(&Vec::from_iter(headers.iter().map(|(name, value)| ((*name).into(), (*value).into()))));
        request
    }

    #[test]
    fn the_person_and_the_session_are_read_wherever_clients_put_them() {
        let as_json = |account| json!({"device_id": "ann", "account_uuid": account, "session_id": "s"});
        for (body, headers, user) in [
            (json!({"user": as_json("").to_string()}), &[][..], "ann"),
            (json!({"user": as_json("bo").to_string()}), &[], "bo"),
            (json!({"user": "user_ann_account__session_s"}), &[], "ann"),
            (json!({"user": "user_ann_account_bo_session_s"}), &[], "bo"),
            (json!({"metadata": {"user_id": 7, "thread_id": "s"}}), &[], "7"),
            (json!({"client_metadata": {"x-codex-installation-id": "ann"}}), &[("session-id", "s")], "ann"),
            (json!({"user": "user_ann"}), &[("helicone-user-id", "bo"), ("x-session-id", "s")], "user_ann"),
            (json!({}), &[("baggage", "a=1, user.id=ann%20b;p,session.id=s")], "ann b"),
        ] {
            let request = identified(body.clone(), headers);
            assert_eq!(
                (request.user.as_deref(), request.session.as_deref()),
                (Some(user), Some("s")),
                "{body}"
            );
        }
    }

    #[test]
    fn a_side_call_is_told_by_its_last_message_alone() {
        let said = |role, text| json!({"role": role, "content": text});
        let aside = said("user", "[SUGGESTION MODE: what next?]");
        let is_side_call = |messages| identified(json!({"messages": messages}), &[]).is_side_call;
        assert!(is_side_call(json!([said("assistant", "Hello"), aside])));
        assert!(!is_side_call(json!([aside, said("assistant", "Hello"), said("user", "Sum it up.")])));
    }
}
