//! The one environment behind calibration, training and gates. A rollout is reset, step and score,
//! and each of the three is safe to repeat.

mod sampler;
mod scoring;

use std::sync::{Arc, Mutex};

pub use sampler::{Policy, Sampler};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::Config;
use crate::model::{CheckpointId, Message, Rollout, Task, TaskId};
use crate::store::{Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum EnvError {
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What the policy is given. It holds nothing of the reference or the rubric.
#[derive(Serialize)]
pub struct Opening {
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    pub sampling: Map<String, Value>,
}

/// The world's answer to a step.
#[derive(Serialize)]
pub struct Answer {
    pub messages: Vec<Message>,
    pub done: bool,
}

pub struct Environment {
    store: Store,
    config: Arc<Config>,
    /// Held while a rollout is read and written back.
    updating: Mutex<()>,
}

impl Environment {
    pub fn new(store: Store, config: Arc<Config>) -> Self {
        Self { store, config, updating: Mutex::default() }
    }

    pub fn reset(
        &self,
        id: &str,
        task: &TaskId,
        checkpoint: Option<CheckpointId>,
    ) -> Result<Opening, EnvError> {
        let _updating = self.updating.lock();
        let task: Task = self.store.require(task)?;
        match self.store.get::<Rollout>(id)? {
            Some(rollout) if rollout.task == task.id => {}
            Some(rollout) => {
                return Err(EnvError::Conflict(format!(
                    "rollout {id} is an attempt at {}; choose another id",
                    rollout.task
                )));
            }
            None => self.store.put(&Rollout {
                id: id.into(),
                task: task.id,
                checkpoint,
                started_at: chrono::Utc::now(),
                transcript: Vec::new(),
                scores: Vec::new(),
                scored_by: String::new(),
            })?,
        }
        Ok(Opening { messages: task.opening, tools: task.tools, sampling: task.setup.sampling })
    }

    /// Every task ends after one turn, so no tool is ever run.
    pub fn step(&self, id: &str, turn: usize, message: Message) -> Result<Answer, EnvError> {
        let _updating = self.updating.lock();
        let mut rollout: Rollout = self.store.require(id)?;
        if turn != 0 || rollout.transcript.first().is_some_and(|taken| *taken != message) {
            return Err(EnvError::Conflict(format!(
                "rollout {id} has one turn, numbered 0, with one message; reset a new rollout to try again"
            )));
        }
        if rollout.transcript.is_empty() {
            rollout.transcript.push(message);
            self.store.put(&rollout)?;
        }
        Ok(Answer { messages: Vec::new(), done: true })
    }
}
