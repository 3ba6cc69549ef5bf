//! One attempt at a task.

use serde::{Deserialize, Serialize};

use super::{CheckpointId, Criterion, Message, PluginRef, TaskId, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// Chosen by whoever samples it, so that each request is safe to repeat.
    pub id: String,
    pub task: TaskId,
    /// None for the base model, and for a trainer's weights of the moment.
    pub checkpoint: Option<CheckpointId>,
    pub started_at: Time,
    /// What it added to the task's opening.
    pub transcript: Vec<Message>,
    /// One for each criterion, once it is scored.
    pub scores: Vec<Score>,
    /// A digest of the criteria, plugins and judge that gave them.
    pub scored_by: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub criterion: Criterion,
    /// From 0 to 1. None if the scorer abstained or failed.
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
    /// The lowest score, so that no criterion can be traded for another. Unknown if any score is.
    pub fn reward(&self) -> Option<f64> {
        let values: Option<Vec<f64>> = self.scores.iter().map(|score| score.value).collect();
        values?.into_iter().reduce(f64::min)
    }
}
