//! What a team tells us about a call or an episode.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallId, EpisodeId, Message, Time};

/// Later feedback on the same call or episode, with the same `outcome`, updates the earlier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub episode: EpisodeId,
    /// None if it is about the whole episode.
    pub call: Option<CallId>,
    /// From 0 (bad) to 1 (good).
    pub score: Option<f64>,
    /// What the reply should have been.
    pub correction: Option<Message>,
    /// The team's own name for what came of it, such as `ticket-reopened`.
    pub outcome: Option<String>,
    pub at: Time,
}

/// Feedback as it is sent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeedbackRequest {
    pub call: Option<String>,
    /// An episode's id, or its label in `x-outrigger-episode`.
    pub episode: Option<String>,
    /// Whose label it is.
    pub agent: Option<String>,
    pub score: Option<f64>,
    /// The reply that was wanted: its text, or a whole message.
    pub correction: Option<Value>,
    pub outcome: Option<String>,
}

/// Notes that something was erased, so that the restore of an earlier backup does not bring it back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Erasure {
    /// An episode's or a call's id, or a user's key.
    pub subject: String,
    pub at: Time,
}
