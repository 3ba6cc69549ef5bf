//! Attempts at a task.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::conversion::bodies;
use crate::model::{self, CheckpointId, Message, RolloutEnding, Score, TaskId};
use crate::rollout;

bodies! {
    pub struct Rollout from model::Rollout {
        /// Chosen by whoever samples it, so that each request is safe to repeat.
        id: String,
        task: TaskId,
        #[serde(flatten)]
        conditions: Conditions = Into::into,
        started_at: DateTime<Utc>,
        /// What it added to the task's opening.
        transcript: Vec<Message>,
        /// A reply that was drawn, and that the world has yet to answer.
        unanswered: Option<Message>,
        /// A digest of the worlds and limits that it was played under.
        worlds: String,
        /// What each plugin that has answered it last gave as the state, by name.
        world_states: BTreeMap<String, String>,
        /// The state after the last tool's result.
        state: Option<String>,
        /// With a sandbox that keeps one.
        session: Option<String>,
        #[serde(flatten)]
        read_only_hints: ReadOnlyHints = ReadOnlyHints::new,
        ending: Option<RolloutEnding>,
        /// One for each criterion, once it is scored.
        scores: Vec<Score>,
        /// A digest of the criteria, plugins and judge that gave them.
        scored_by: String,
        /// Nothing, for a rollout that a trainer sampled.
        effort: Effort = Into::into,
    }

    /// All that is settled as a rollout starts.
    pub struct Conditions from model::Conditions {
        /// Null for the base model, another endpoint, and a trainer's weights of the moment.
        checkpoint: Option<CheckpointId>,
        seed: u64,
        /// Whether the opening shows the task's hint.
        hinted: bool,
        /// The operator's sandbox that answers its tool calls. Null for the learnt worlds.
        sandbox: Option<String>,
        /// The operator's program that played it, with tools of its own.
        program: Option<String>,
    }

    /// What it took to draw some replies. Tokens that the server did not count are estimated.
    pub struct Effort from model::Effort {
        replies: u32,
        seconds: f64,
        input_tokens: u64,
        output_tokens: u64,
    }

    pub struct ReplayedRollout from rollout::ReplayedRollout {
        /// Whether the transcript, the ending and the reward are the stored ones.
        same: bool,
        #[schema(minimum = 0, maximum = 1)]
        reward: Option<f64>,
        /// It is not stored.
        rollout: Rollout = Into::into,
    }
}

/// Left out when there are none.
#[derive(Serialize, ToSchema)]
pub struct ReadOnlyHints {
    /// Whether each tool only reads, where an MCP sandbox says so.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    read_only_hints: BTreeMap<String, bool>,
}

impl ReadOnlyHints {
    fn new(read_only_hints: BTreeMap<String, bool>) -> Self {
        Self { read_only_hints }
    }
}
