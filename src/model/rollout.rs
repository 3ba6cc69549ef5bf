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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub criterion: Criterion,
    /// From 0 to 1. None if the scorer abstained or failed.
    pub value: Option<f64>,
    pub reason: String,
    pub plugin: PluginRef,
}

impl Rollout {
    /// The lowest score, so that no criterion can be traded for another. Unknown if any score is.
    pub fn reward(&self) -> Option<f64> {
        let values: Option<Vec<f64>> = self.scores.iter().map(|score| score.value).collect();
        values?.into_iter().reduce(f64::min)
    }
}
