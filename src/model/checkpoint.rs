//! What goes to the trainer, and what comes back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    BatchId, CheckpointId, ExampleChoice, Method, PilotPlan, Prompt, Target, TaskId, Time, VersionId,
};

/// An immutable set of tasks for the trainer, named by its content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub id: BatchId,
    #[serde(flatten)]
    pub target: Target,
    /// The agent's, when it was made.
    pub version: Option<VersionId>,
    /// The checkpoint to continue from. None for the base model.
    pub parent: Option<CheckpointId>,
    pub tasks: Vec<TaskId>,
    /// Anchors and earlier lessons. Their references are trained on beside the tasks, against forgetting.
    #[serde(default)]
    pub rehearsal: Vec<TaskId>,
    pub method: Method,
    pub pilot: Option<PilotPlan>,
    pub created_at: Time,
}

impl Batch {
    /// All that its checkpoint learns from.
    pub fn tasks_and_rehearsal(&self) -> impl Iterator<Item = &TaskId> {
        self.tasks.iter().chain(&self.rehearsal)
    }
}

/// A worker's claim on a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub batch: BatchId,
    pub worker: String,
    pub expires_at: Time,
    /// When the worker was last heard from.
    pub renewed_at: Time,
    /// What it was waiting for then, and since when.
    pub awaiting: Option<(String, Time)>,
    /// Set once the batch is trained.
    pub checkpoint: Option<CheckpointId>,
    /// It stays until the batch takes a step, is trained, or goes to another worker.
    pub failure: Option<WorkerFailure>,
}

/// Why a worker gave up on a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerFailure {
    pub worker: String,
    pub message: String,
    pub at: Time,
}

/// A LoRA adapter, a prompt, or examples. An adapter's id is also its name on the model server, so no name is ever reused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: CheckpointId,
    #[serde(flatten)]
    pub target: Target,
    /// Its batch's.
    pub version: Option<VersionId>,
    pub parent: Option<CheckpointId>,
    pub batch: BatchId,
    pub created_at: Time,
    /// Only a person can promote a checkpoint that was rolled back.
    pub rolled_back: bool,
    /// The base model that its own config names.
    pub base: Option<String>,
    /// Each file's SHA-256, by its name.
    pub files: BTreeMap<String, String>,
    /// An adapter has neither of these.
    pub prompt: Option<Prompt>,
    pub examples: Option<ExampleChoice>,
    /// Whether its batch is a pilot, so that it is no candidate.
    pub is_pilot: bool,
}

impl Checkpoint {
    pub fn is_adapter(&self) -> bool {
        self.prompt.is_none() && self.examples.is_none()
    }

    /// The adapter or the prompt that answers for it: itself, or what its examples stand on.
    pub fn foundation(&self) -> Option<&CheckpointId> {
        self.examples.as_ref().map_or(Some(&self.id), |examples| examples.beneath.as_ref())
    }
}

/// By server, the weights that it gave as the base model's when it first took a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServedBase {
    pub checkpoint: CheckpointId,
    pub roots: BTreeMap<String, String>,
}

/// A checkpoint that replicas should hold for now, though it may not be routed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestedCheckpoint {
    pub checkpoint: CheckpointId,
    pub at: Time,
}
