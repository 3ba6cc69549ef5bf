//! Gives each rollout a session of its own, and rebuilds one that was lost.

use std::time::Duration;

use serde_json::{Value, json};

use super::http;
use super::idle::Idle;
use super::session::Session;
use crate::model::{Message, Rollout, Task};
use crate::plugin::Simulated;
use crate::world::connection::Connection;

/// A trainer may abandon a rollout without a word. One that goes on after these limits gets a new session.
const MOST_IDLE_SESSIONS: usize = 1024;
const LONGEST_IDLE: Duration = Duration::from_secs(30 * 60);

pub struct McpSandboxes {
    idle: Idle<SessionKey, IdleSession>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SessionKey {
    rollout: String,
    /// As in `Rollout::session`: empty if the server keeps no sessions.
    session: String,
}

struct IdleSession {
    session: Session,
    answered_turn: usize,
}

impl McpSandboxes {
    pub fn new() -> Self {
        Self { idle: Idle::new(MOST_IDLE_SESSIONS, LONGEST_IDLE) }
    }

    /// A call that failed may have run. So its session is given up, and the next try makes the rollout's
    /// earlier calls again in a new one.
    pub async fn answer(
        &self,
        connection: &Connection<'_>,
        task: &Task,
        rollout: &mut Rollout,
    ) -> anyhow::Result<Simulated> {
        let turn = rollout.turns().count() - 1;
        let (session, first_turn) = self.session_for(connection, rollout, turn).await?;
        let meta = json!({
            "outrigger/rollout": rollout.id,
            "outrigger/seed": rollout.conditions.seed,
            "outrigger/planted": task.planted,
        });
        match play(&session, rollout, first_turn, &meta).await {
            Ok(messages) => {
                let key = SessionKey { rollout: rollout.id.clone(), session: session.id.clone() };
                rollout.session = Some(session.id.clone());
                rollout.read_only_hints = session.read_only_hints.clone();
                self.idle.put(key, IdleSession { session, answered_turn: turn });
                Ok(Simulated::Answer { messages, state: String::new(), done: false })
            }
            Err(error) => {
                rollout.session = session.id.is_empty().then(String::new);
                session.close().await;
                Err(error)
            }
        }
    }

    /// Ends the rollout's session, if it has one.
    pub async fn close(&self, connection: &Connection<'_>, rollout: &Rollout) {
        let Some(key) = key_of(rollout) else { return };
        match self.idle.take(&key) {
            Some(idle) => idle.session.close().await,
            None => http::delete_session(connection, &key.session).await,
        }
    }

    /// Also gives the first turn whose calls the session has yet to see.
    async fn session_for(
        &self,
        connection: &Connection<'_>,
        rollout: &Rollout,
        turn: usize,
    ) -> anyhow::Result<(Session, usize)> {
        let key = key_of(rollout);
        if let Some(key) = &key {
            match self.idle.take(key) {
                Some(idle) if idle.answered_turn < turn => return Ok((idle.session, turn)),
                // It has run this turn once, and the step was not saved.
                Some(idle) => idle.session.close().await,
                // Such as after a restart.
                None => http::delete_session(connection, &key.session).await,
            }
        }
        let session = Session::open(connection).await?;
        // A server with no sessions would see the earlier calls twice.
        let has_seen_earlier_turns = session.id.is_empty() && key.is_some_and(|key| key.session.is_empty());
        Ok((session, if has_seen_earlier_turns { turn } else { 0 }))
    }
}

fn key_of(rollout: &Rollout) -> Option<SessionKey> {
    Some(SessionKey { rollout: rollout.id.clone(), session: rollout.session.clone()? })
}

/// Makes the calls from `first_turn` on, and gives the results of the last turn.
async fn play(
    session: &Session,
    rollout: &Rollout,
    first_turn: usize,
    meta: &Value,
) -> anyhow::Result<Vec<Message>> {
    let replies: Vec<_> = rollout.turns().skip(first_turn).map(|(reply, _)| reply).collect();
    let mut results = Vec::new();
    for reply in replies {
        results.clear();
        for call in &reply.tool_calls {
            results.push(session.call(call, meta).await?);
        }
    }
    Ok(results)
}
