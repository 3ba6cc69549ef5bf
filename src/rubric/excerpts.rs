//! The conversations that show what a failure mode is.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::*;
use crate::store::{Result, Store};

const TURNS_BEFORE: usize = 3;
const TURNS_AFTER: usize = 2;

/// The turns around one at which an episode showed a failure mode.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Excerpt {
    pub episode: EpisodeId,
    pub external_id: Option<String>,
    pub turn: usize,
    /// That of the first of the `messages`.
    pub first_turn: usize,
    pub messages: Vec<Message>,
    pub findings: Vec<Finding>,
}

pub fn excerpts(store: &Store, mode: &FailureMode) -> Result<Vec<Excerpt>> {
    let mut excerpts = Vec::new();
    for id in &mode.extent.examples {
        let assignments = store.get::<Grouped>(id)?.map(|it| it.assignments).unwrap_or_default();
        let turn = assignments.iter().find(|it| it.mode == mode.id && it.failed).map(|it| it.turn as usize);
        let Some((turn, mined)) = turn.zip(store.get::<Mined>(id)?) else { continue };
        let Some(Transcript { messages, .. }) = store.transcript_of(&mined)? else { continue };
        let request = messages.iter().take(turn).rposition(|it| it.role == "user").unwrap_or(turn);
        let first_turn = request.max(turn.saturating_sub(TURNS_BEFORE));
        excerpts.push(Excerpt {
            episode: id.clone(),
            external_id: store.archive().get::<Episode>(id)?.and_then(|it| it.external_id),
            turn,
            first_turn,
            messages: messages.into_iter().take(turn + TURNS_AFTER + 1).skip(first_turn).collect(),
            findings: mined.standing_findings().filter(|it| it.turn as usize == turn).cloned().collect(),
        });
    }
    Ok(excerpts)
}
