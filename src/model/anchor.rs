//! Anchors: requests that no user made, on which a checkpoint must go on doing what the live model does.

use serde::{Deserialize, Serialize};

use super::{Target, TaskId, VersionId};

/// What an anchor's source starts with.
pub const ANCHOR_SOURCE: &str = "anchor-";

/// The anchors that were written for one kind of request. Each is a task, on either side of the split.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnchorSet {
    pub id: String,
    #[serde(flatten)]
    pub target: Target,
    pub version: VersionId,
    pub kind: String,
    /// The training tasks that its writer was shown.
    pub written_from: Vec<TaskId>,
    /// Those that were kept.
    pub tasks: Vec<TaskId>,
}
