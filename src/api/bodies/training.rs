//! What goes to the trainer, and what comes back.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::conversion::{bodies, optional};
use crate::model::{
    self, BatchId, CheckpointId, ExampleChoice, Measure, Method, Prompt, Target, TaskId, VersionId,
};
use crate::train;

bodies! {
    /// An immutable set of tasks for the trainer, named by its content.
    pub struct Batch from model::Batch {
        id: BatchId,
        #[serde(flatten)]
        target: Target,
        /// The agent's, when it was made.
        version: Option<VersionId>,
        /// The checkpoint to continue from. Null for the base model.
        parent: Option<CheckpointId>,
        tasks: Vec<TaskId>,
        /// Anchors and earlier lessons. Their references are trained on beside the tasks, against forgetting.
        rehearsal: Vec<TaskId>,
        method: Method,
        pilot: Option<PilotPlan> = optional,
        created_at: DateTime<Utc>,
    }

    /// What makes a batch a pilot: a short run on one environment alone, whose checkpoint is never released.
    pub struct PilotPlan from model::PilotPlan {
        environment: String,
        steps: u32,
        /// A digest of what paid its tasks.
        scoring: String,
    }

    /// A LoRA adapter, a prompt, or examples. An adapter's id is also its name on the model server, so no name is ever reused.
    pub struct Checkpoint from model::Checkpoint {
        id: CheckpointId,
        #[serde(flatten)]
        target: Target,
        /// Its batch's.
        version: Option<VersionId>,
        parent: Option<CheckpointId>,
        batch: BatchId,
        created_at: DateTime<Utc>,
        /// Only a person can promote a checkpoint that was rolled back.
        rolled_back: bool,
        /// The base model that its own config names.
        base: Option<String>,
        /// Each file's SHA-256, by its name.
        files: BTreeMap<String, String>,
        /// Null unless it is a prompt.
        prompt: Option<Prompt>,
        /// Null unless it is examples.
        examples: Option<ExampleChoice>,
        /// Whether its batch is a pilot, so that it is no candidate.
        is_pilot: bool,
    }

    pub struct TrainingStep from model::TrainingStep {
        batch: BatchId,
        at: DateTime<Utc>,
        #[serde(flatten)]
        report: StepFigures = Into::into,
    }

    pub struct StepFigures from model::StepReport {
        worker: String,
        /// Counts from 1.
        step: u32,
        total: u32,
        reward: Option<f64>,
        loss: Option<f64>,
        world_loss: Option<f64>,
        groups: Option<u32>,
        tied_groups: Option<u32>,
        replies: Option<u32>,
        cut_replies: Option<u32>,
        unscored: Option<u32>,
        seconds: Option<f64>,
    }

    /// What a pilot showed.
    pub struct Pilot from model::Pilot {
        batch: BatchId,
        #[serde(flatten)]
        target: Target,
        environment: String,
        at: DateTime<Utc>,
        held_back: bool,
        reason: String,
        /// One for each step.
        rewards: Vec<Option<f64>>,
        /// Shares of the groups and of the replies in training.
        tied_groups: Option<f64>,
        cut_replies: Option<f64>,
        measures: Vec<Measure>,
    }

    /// A batch that has no checkpoint yet.
    pub struct QueuedBatch from train::Training {
        batch: BatchId,
        #[serde(flatten)]
        target: Target,
        is_pilot: bool,
        /// False for a prompt or examples.
        needs_weights: bool,
        worker: Option<String>,
        /// Null if any worker may take it now.
        leased_until: Option<DateTime<Utc>>,
        /// Until the batch moves on.
        failure: Option<WorkerFailure> = optional,
        /// Whether none has taken it, or that one has gone silent.
        lacks_worker: bool,
        last_step: Option<StepFigures> = optional,
        /// What is awaited, and since when.
        awaiting: Option<(String, DateTime<Utc>)>,
    }

    /// Why a worker gave up on a batch.
    pub struct WorkerFailure from model::WorkerFailure {
        worker: String,
        message: String,
        at: DateTime<Utc>,
    }
}
