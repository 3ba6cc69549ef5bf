//! One attempt at a task.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CheckpointId, Criterion, Message, PluginRef, TaskId, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// Chosen by whoever samples it, so that each request is safe to repeat.
    pub id: String,
    pub task: TaskId,
    #[serde(flatten)]
    pub conditions: Conditions,
    pub started_at: Time,
    /// What it added to the task's opening.
    pub transcript: Vec<Message>,
    /// A reply that was drawn, and that the world has yet to answer.
    pub unanswered: Option<Message>,
    /// A digest of the worlds and limits that it was played under.
    pub worlds: String,
    /// What each plugin that has answered it last gave as the state, by name.
    pub world_states: BTreeMap<String, String>,
    /// The state after the last tool's result.
    pub state: Option<String>,
    /// With a sandbox that keeps one.
    pub session: Option<String>,
    /// Whether each tool only reads, where an MCP sandbox says so.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub read_only_hints: BTreeMap<String, bool>,
    pub ending: Option<RolloutEnding>,
    /// One for each criterion, once it is scored.
    pub scores: Vec<Score>,
    /// A digest of the criteria, plugins and judge that gave them.
    pub scored_by: String,
    /// Nothing, for a rollout that a trainer sampled.
    #[serde(default)]
    pub effort: Effort,
}

/// What it took to draw some replies. Tokens that the server did not count are estimated.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    pub replies: u32,
    pub seconds: f64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Effort {
    fn add_assign(&mut self, other: Self) {
        self.replies += other.replies;
        self.seconds += other.seconds;
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// All that is settled as a rollout starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// None for the base model, another endpoint, and a trainer's weights of the moment.
    pub checkpoint: Option<CheckpointId>,
    pub seed: u64,
    /// Whether the opening shows the task's hint.
    pub hinted: bool,
    /// The operator's sandbox that answers its tool calls. None for the learnt worlds.
    pub sandbox: Option<String>,
    /// The operator's program that played it, with tools of its own.
    pub program: Option<String>,
}

/// A rollout that left the world has no reward, or 0 if it had made a call that nothing could mend. Any other is
/// scored as it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum RolloutEnding {
    Done,
    OutOfTurns,
    OutOfTokens,
    /// No world could answer its last reply, so it has no reward unless it had failed already.
    LeftTheWorld {
        /// Why no world could answer.
        reason: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Score {
    pub criterion: Criterion,
    /// From 0 to 1. None if the scorer abstained or failed.
    #[schema(required = true, minimum = 0, maximum = 1)]
    pub value: Option<f64>,
    pub reason: String,
    /// The reply that decided it, and the words that show it.
    pub turn: Option<u32>,
    pub quote: String,
    /// Whether a standing rule or the system prompt decided it.
    pub by_rule: bool,
    /// None if no plugin took it on.
    pub plugin: Option<PluginRef>,
    pub judge: Option<String>,
}

impl Score {
    pub fn unknown(criterion: &Criterion, reason: String, plugin: Option<PluginRef>) -> Self {
        Self {
            criterion: criterion.clone(),
            value: None,
            reason,
            turn: None,
            quote: String::new(),
            by_rule: false,
            plugin,
            judge: None,
        }
    }

    pub fn passed(&self) -> Option<bool> {
        self.value.map(|value| value >= 0.5)
    }
}

impl Rollout {
    pub fn new(id: String, task: TaskId, conditions: Conditions) -> Self {
        Self {
            id,
            task,
            conditions,
            started_at: chrono::Utc::now(),
            transcript: Vec::new(),
            unanswered: None,
            worlds: String::new(),
            world_states: BTreeMap::new(),
            state: None,
            session: None,
            read_only_hints: BTreeMap::new(),
            ending: None,
            scores: Vec::new(),
            scored_by: String::new(),
            effort: Effort::default(),
        }
    }

    /// Messages that were written, and not played, in the form that is scored.
    pub fn written(task: &TaskId, messages: &[Message]) -> Self {
        Self {
            transcript: messages.into(),
            ..Self::new("written".into(), task.clone(), Conditions::default())
        }
    }

    /// Each reply, with the world's answer to it.
    pub fn turns(&self) -> impl Iterator<Item = (&Message, &[Message])> {
        self.transcript.chunk_by(|_, next| !next.is_assistant()).filter_map(<[_]>::split_first)
    }

    pub fn has_left_the_world(&self) -> bool {
        matches!(self.ending, Some(RolloutEnding::LeftTheWorld { .. }))
    }

    /// A learnt world's answer may quote any episode that it was fitted on.
    pub fn quotes_worlds(&self) -> bool {
        !self.world_states.is_empty() || self.has_left_the_world()
    }

    /// The lowest score, so that no criterion can be traded for another. Unknown if any score is, unless
    /// it had failed for good by the time that it left the world.
    pub fn reward(&self) -> Option<f64> {
        if self.has_left_the_world() {
            return self.scores.iter().find_map(|score| score.value.filter(|value| *value == 0.0));
        }
        let values: Option<Vec<f64>> = self.scores.iter().map(|score| score.value).collect();
        values?.into_iter().reduce(f64::min)
    }
}
