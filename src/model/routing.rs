//! Which checkpoint answers whom.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Arm, CheckpointId, ExampleSet, Prompt, Release, ReleaseId, Step, Target, Time, digest, stable_fraction,
};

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
    /// Those that are examples, likewise.
    #[serde(default)]
    pub examples: BTreeMap<CheckpointId, ExampleSet>,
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
            examples: BTreeMap::new(),
            last: None,
        }
    }

    /// The checkpoints that calls may go to.
    pub fn in_service(&self) -> impl Iterator<Item = &CheckpointId> {
        self.checkpoint.iter().chain(self.trial.as_ref().map(|trial| &trial.checkpoint))
    }

    /// Those, and the one that a rollback would put back.
    pub fn keeps_ready(&self) -> impl Iterator<Item = &CheckpointId> {
        self.in_service().chain(self.replaced.last())
    }

    /// The adapters and prompts of those.
    pub fn keeps_loaded(&self) -> impl Iterator<Item = &CheckpointId> {
        self.keeps_ready().filter_map(|id| self.foundation(id))
    }

    /// As a checkpoint's own `foundation`, of one that it keeps ready.
    pub fn foundation<'a>(&'a self, id: &'a CheckpointId) -> Option<&'a CheckpointId> {
        self.examples.get(id).map_or(Some(id), ExampleSet::beneath)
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

impl LiveTrial {
    pub fn stage(&self) -> Step {
        if self.canary.is_some() { Step::Canary } else { Step::Shadow }
    }

    pub fn draw(&self, canary: Canary, key: &str) -> Arm {
        let source = digest(&(&self.id, key));
        Arm { trial: self.id.clone(), is_canary: stable_fraction(&source) < canary.share, source }
    }
}
