//! Which checkpoint answers whom.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CheckpointId, Prompt, Release, ReleaseId, Step, Time, digest, lot};

pub const DEFAULT_AGENT: &str = "default";

/// One agent's use of one base model. Each learns on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub agent: String,
    /// None for the default upstream.
    pub upstream: Option<String>,
    pub model: String,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.model)?;
        if let Some(upstream) = &self.upstream {
            write!(formatter, " at {upstream}")?;
        }
        if self.agent != DEFAULT_AGENT {
            write!(formatter, " for {}", self.agent)?;
        }
        Ok(())
    }
}

/// The live checkpoint of each target that has one.
pub type Routing = BTreeMap<Target, CheckpointId>;

/// Who answers one target's calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    #[serde(flatten)]
    pub target: Target,
    /// The live one. None for the base model.
    pub checkpoint: Option<CheckpointId>,
    /// Those that were live before it, oldest first.
    #[serde(default)]
    pub replaced: Vec<CheckpointId>,
    pub trial: Option<LiveTrial>,
    /// While it is, only a person changes it.
    #[serde(default)]
    pub pinned: bool,
    /// Those of the checkpoints that it keeps loaded that are prompts, since the proxy has no store.
    #[serde(default)]
    pub prompts: BTreeMap<CheckpointId, Prompt>,
    /// Its last change. One write holds both, so that a crash cannot part a change from its record.
    pub last: Option<Release>,
}

impl Route {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            checkpoint: None,
            replaced: Vec::new(),
            trial: None,
            pinned: false,
            prompts: BTreeMap::new(),
            last: None,
        }
    }

    /// The checkpoints that calls may go to.
    pub fn in_service(&self) -> impl Iterator<Item = &CheckpointId> {
        self.checkpoint.iter().chain(self.trial.as_ref().map(|trial| &trial.checkpoint))
    }

    /// Those, and the one that a rollback would put back.
    pub fn keeps_loaded(&self) -> impl Iterator<Item = &CheckpointId> {
        self.in_service().chain(self.replaced.last())
    }
}

/// A checkpoint on its way to all the traffic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveTrial {
    /// The release that began this stage.
    pub id: ReleaseId,
    pub checkpoint: CheckpointId,
    pub since: Time,
    /// None in the shadow.
    pub canary: Option<Canary>,
    /// Whether a person began it, so that it goes on while promotion is off.
    pub by_hand: bool,
}

/// Settled as the canary begins, so that no later config moves an episode to the other arm.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Canary {
    pub share: f64,
    /// Whether a user's episodes go to one arm together.
    pub by_user: bool,
}

/// The side of a canary that a call fell on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub trial: ReleaseId,
    /// A digest of what it was drawn by: an episode's label, a user or a first message.
    pub source: String,
    pub is_canary: bool,
}

impl LiveTrial {
    pub fn stage(&self) -> Step {
        if self.canary.is_some() { Step::Canary } else { Step::Shadow }
    }

    pub fn draw(&self, canary: Canary, key: &str) -> Arm {
        let source = digest(&(&self.id, key));
        Arm { trial: self.id.clone(), is_canary: lot(&source) < canary.share, source }
    }
}
