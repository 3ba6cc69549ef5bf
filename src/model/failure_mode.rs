//! Named groups of like failures.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EpisodeId, Estimate, FailureModeId, Message, PluginRef, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailureMode {
    /// Follows from the agent and the key.
    pub id: FailureModeId,
    pub agent: String,
    pub key: String,
    pub name: String,
    /// What happens, in a sentence, and what to try. Empty if its plugin does not say.
    #[serde(default)]
    pub summary: String,
    #[serde(default)]
    pub fix: String,
    /// The embedding that its findings lie around, or empty.
    pub centre: Vec<f32>,
    /// The episodes that its name and centre came from, and the first one's split key.
    pub founders: Vec<EpisodeId>,
    pub founder_key: String,
    pub plugin: PluginRef,
    #[serde(flatten)]
    pub extent: Extent,
    /// A digest of all that a rubric was last drafted and tried on, and what came of it.
    pub drafted_from: String,
    pub note: String,
}

/// How common a mode is on the training side.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub episodes: usize,
    /// Split keys: users, or else episodes.
    pub sources: usize,
    /// The share of a source's episodes that show it, averaged over sources.
    pub rate: Option<Estimate>,
    pub trend: Option<Trend>,
    pub examples: Vec<EpisodeId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trend {
    pub direction: Direction,
    pub last_week: Estimate,
    pub before: Estimate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Rising,
    Falling,
    /// The two intervals overlap.
    Unclear,
}

/// The modes that one training episode bears on, if any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grouped {
    pub episode: EpisodeId,
    pub agent: String,
    pub split_key: String,
    pub at: Time,
    /// A digest of all that it was grouped by.
    pub inputs: String,
    /// Whether the episode as a whole is taken for good.
    pub is_good: bool,
    pub assignments: Vec<Assignment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub mode: FailureModeId,
    pub failed: bool,
    pub turn: u32,
    /// What the reply at `turn` should have been.
    pub reference: Option<Message>,
}
