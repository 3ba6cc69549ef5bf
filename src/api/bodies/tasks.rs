//! Tasks, and the worlds that they are played in.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::conversion::{bodies, each, optional, values};
use crate::model::{
    self, Band, CheckpointId, Criterion, EpisodeId, Estimate, Location, Message, PluginRef, Side, TaskFault,
    TaskId, TaskRubric, UserKey, VersionId, WorldId,
};

bodies! {
    /// An opening and a rubric, with the source it was made from and a reference solution. It never changes.
    pub struct Task from model::Task {
        id: TaskId,
        /// The id of an episode, a document or a commit.
        source: String,
        /// Null for an episode.
        location: Option<Location>,
        /// The episode's reply whose request gave it its tools.
        turn: Option<u32>,
        /// The users whose erasure takes the task too.
        user_keys: Vec<UserKey>,
        #[serde(flatten)]
        side: Side,
        slice: String,
        setup: Setup = Into::into,
        /// The version of the agent whose prompt, tools and model it has. Null if it has no version's.
        version: Option<VersionId>,
        /// Its episode's version, if that is an earlier one.
        ported_from: Option<VersionId>,
        tools: Vec<Value>,
        opening: Vec<Message>,
        /// Replies that solve it, each followed by the world's answer.
        reference: Vec<Message>,
        /// The most replies that a rollout may give.
        turns: u32,
        /// Tool calls and their results that are true in its world, and that the agent has not seen.
        planted: Vec<Message>,
        user: Option<TaskUser> = optional,
        rubric: TaskRubric,
        /// Its own criteria, beside those of a drafted rubric.
        criteria: Vec<Criterion>,
        /// What hindsight or the source knows.
        hint: Option<String>,
        variant: Option<Variant> = optional,
        plugin: PluginRef,
        /// Of an anchor, the tasks that it may quote. It is erased with any of them.
        written_from: Vec<TaskId>,
    }

    /// Who asked whom, and how.
    pub struct Setup from model::Setup {
        agent: String,
        /// Null for the default upstream.
        upstream: Option<String>,
        /// The model that the agent named. An imported episode may not say.
        model: Option<String>,
        /// Parameters such as `temperature`, as the agent set them.
        sampling: Map<String, Value>,
    }

    /// Whom a world plays when the agent speaks.
    pub struct TaskUser from model::TaskUser {
        goal: String,
        /// Said only when asked for.
        facts: Vec<Fact> = each,
    }

    pub struct Fact from model::Fact {
        name: String,
        value: String,
    }

    /// A task's place in its family.
    pub struct Variant from model::Variant {
        /// From the first of the family to its parent.
        ancestors: Vec<TaskId>,
        /// Whether it was asked to be harder than its parent, or easier.
        harder: bool,
    }

    /// How one checkpoint fares on one task.
    pub struct Calibration from model::Calibration {
        task: TaskId,
        /// Null for the base model.
        checkpoint: Option<CheckpointId>,
        at: DateTime<Utc>,
        /// A digest of the worlds that it was played in, and one of those and all else that bears on its band.
        worlds: String,
        inputs: String,
        rewards: Vec<Option<f64>>,
        band: Band,
        /// Whether it has been too easy for any checkpoint.
        in_regression_set: bool,
        /// Why it is unplayable.
        obstacle: Option<String>,
        grounding: Option<Grounding> = optional,
        /// Whether variants have been asked for.
        varied: bool,
        plugin: PluginRef,
    }

    /// How the same checkpoint fares when it is shown the task's hint.
    pub struct Grounding from model::Grounding {
        rewards: Vec<Option<f64>>,
        /// The mean reward with the hint, less that without it.
        gap: Option<f64>,
    }

    pub struct World from model::World {
        /// From its plugin and its content.
        id: WorldId,
        agent: String,
        plugin: PluginRef,
        created_at: DateTime<Utc>,
        /// All on the training side.
        fitted_on: Vec<EpisodeId>,
        /// Whether a model gives its answers.
        asks_a_model: bool,
        /// A digest of all that it was fitted on and measured with.
        inputs: String,
        /// On the held-out calls that no world before it answers. No plugin is shown it.
        fidelity: Fidelity = Into::into,
        /// The same, for each tool.
        tools: BTreeMap<String, Fidelity> = values,
    }

    /// How a world answered real calls.
    pub struct Fidelity from model::Fidelity {
        calls: usize,
        answered: usize,
        /// Answered as the real tool did.
        matched: usize,
        /// Of those answered. Its interval counts each split key once. Null if it answered none.
        share: Option<Estimate>,
    }
}

#[derive(Serialize, ToSchema)]
pub struct CalibratedTask {
    #[serde(flatten)]
    pub task: Task,
    /// The latest.
    pub calibration: Option<Calibration>,
}

/// A task that failed a check, and is not used.
#[derive(Serialize, ToSchema)]
pub struct RefusedTask {
    #[serde(flatten)]
    pub task: Task,
    pub fault: TaskFault,
    pub reason: String,
}
