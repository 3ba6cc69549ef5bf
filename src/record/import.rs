//! Episodes from a log: JSON Lines of `id`, `tools` and `messages`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Call, CallId, Episode, EpisodeId, Id, Message, Outcome, Usage};
use crate::store::{Changes, Result, Store};
use crate::wire::ChatRequest;

const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "tool", "function"];

#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    pub added: usize,
    pub already_there: usize,
    /// One message for each bad line.
    pub refused: Vec<String>,
}

/// A bad line is reported and the rest go in. `first_line` is the number of the first in its file.
pub fn import(store: &Store, lines: &[u8], first_line: usize) -> Result<Imported> {
    let mut imported = Imported::default();
    for (number, line) in (first_line..).zip(lines.split(|byte| *byte == b'\n')) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        if line.is_empty() {
            continue;
        }
        match parse(line) {
            Ok(chat) => {
                *if add(store, chat)? { &mut imported.added } else { &mut imported.already_there } += 1
            }
            Err(fault) => imported.refused.push(format!("line {number}: {fault}")),
        }
    }
    Ok(imported)
}

fn parse(line: &[u8]) -> std::result::Result<ChatRequest, String> {
    let mut chat: ChatRequest = serde_json::from_slice(line).map_err(|error| {
        let fault = error.to_string().replace(" at line 1 column ", " at column ");
        format!("{fault}; each line must be one JSON object in UTF-8, with `messages`")
    })?;
    for message in &mut chat.messages {
        message.role.make_ascii_lowercase();
        if !ROLES.contains(&message.role.as_str()) {
            return Err(format!("the role {:?} is unknown; use one of {}", message.role, ROLES.join(", ")));
        }
    }
    if !chat.messages.iter().any(Message::is_assistant) {
        return Err("no message has the role `assistant`, so there is nothing to learn from".into());
    }
    Ok(chat)
}

/// Stores each assistant message as the reply of a call. False if the episode is there already.
fn add(store: &Store, chat: ChatRequest) -> Result<bool> {
    let name = |id: &Value| id.as_str().map_or_else(|| id.to_string(), String::from);
    let external_id = chat.other_fields.get("id").filter(|id| !id.is_null()).map(name);
    let id = EpisodeId::of(&(&external_id, &chat.messages));
    if store.get::<Episode>(&id)?.is_some() {
        return Ok(false);
    }
    let user = chat.user();
    let (messages, setup, tools) = chat.into_parts();
    let mut episode = Episode { id, external_id, user, calls: 0, last_call_at: None, unanswered: Vec::new() };
    let mut changes = Changes::default();
    let mut kept = 0;
    for (turn, reply) in messages.iter().enumerate().filter(|(_, message)| message.is_assistant()) {
        changes.put_call(&Call {
            id: CallId::of(&(&episode.id, turn)),
            episode: episode.id.clone(),
            position: episode.calls,
            at: chrono::Utc::now(),
            setup: setup.clone(),
            checkpoint: None,
            kept,
            added: messages[kept..turn].to_vec(),
            outcome: Outcome::Ok,
            output: vec![reply.clone()],
            usage: Usage::default(),
        });
        episode.calls += 1;
        kept = turn;
    }
    episode.unanswered = messages[kept + 1..].to_vec();
    changes.put(&tools);
    changes.put(&episode);
    store.commit(changes)?;
    Ok(true)
}
