//! A rollout is reset, step and score, and each of the three is safe to repeat.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value};

use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::repository::Tester;
use crate::store::{Store, StoreError};
use crate::sync::lock;
use crate::world::{WorldError, Worlds};

#[derive(Debug, thiserror::Error)]
pub enum RolloutError {
    #[error("{0}")]
    Conflict(String),
    /// Nothing was stored, and the same request may succeed later.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<WorldError> for RolloutError {
    fn from(error: WorldError) -> Self {
        match error {
            WorldError::Unavailable(why) => Self::Unavailable(why),
            WorldError::Store(error) => Self::Store(error),
        }
    }
}

/// What the policy is given. It holds nothing of the reference, the rubric or what is planted.
pub struct Opening {
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    pub sampling: Map<String, Value>,
    /// The most replies that it may give.
    pub turns: usize,
}

/// The world's answer to a step.
pub struct StepResult {
    pub messages: Vec<Message>,
    pub done: bool,
    pub ending: Option<RolloutEnding>,
}

pub struct Environment {
    pub(super) store: Store,
    pub(super) config: Arc<Config>,
    pub(super) worlds: Worlds,
    pub(super) tester: Tester,
    /// Those that were played last, since each takes a while to index.
    pub(super) example_sets: Mutex<Vec<(CheckpointId, ExampleSet)>>,
    /// Held while a rollout is read and written back.
    resetting: Mutex<()>,
    /// The rollouts whose worlds are being asked.
    stepping: Mutex<BTreeSet<String>>,
}

/// Lets go of a rollout when it is dropped.
struct Claim<'a>(&'a Mutex<BTreeSet<String>>, &'a str);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(self.0).remove(self.1);
    }
}

impl Environment {
    pub fn new(store: Store, config: Arc<Config>) -> Self {
        Self {
            example_sets: Mutex::default(),
            worlds: Worlds::new(store.clone(), config.clone()),
            tester: Tester::new(config.clone()),
            store,
            config,
            resetting: Mutex::default(),
            stepping: Mutex::default(),
        }
    }

    /// A digest of all that answers the task under its usual conditions, and of the limits.
    pub fn worlds_setup(&self, session: &Session, task: &Task) -> Result<String, StoreError> {
        self.worlds.setup(session, task, &self.usual_conditions(task))
    }

    /// In the agent's sandbox if it has one, and else in its learnt worlds.
    pub fn usual_conditions(&self, task: &Task) -> Conditions {
        let sandbox = self.config.sandbox_of(&task.setup.agent).filter(|_| task.needs_world()).cloned();
        Conditions { sandbox, ..Conditions::default() }
    }

    pub fn reset(&self, id: &str, task: &Task, conditions: Conditions) -> Result<Opening, RolloutError> {
        let opening = self.opening(task, conditions.hinted);
        let _resetting = lock(&self.resetting);
        match self.store.get::<Rollout>(id)? {
            Some(rollout) if rollout.task == task.id && rollout.conditions == conditions => {}
            Some(rollout) => {
                return Err(RolloutError::Conflict(format!(
                    "rollout {id} is an attempt at {}, on its own terms; choose another id",
                    rollout.task
                )));
            }
            None => self.store.put(&Rollout::new(id.into(), task.id.clone(), conditions))?,
        }
        Ok(opening)
    }

    /// `turn` counts the replies from 0.
    pub async fn step(
        &self,
        session: &Session<'_>,
        id: &str,
        turn: usize,
        reply: Message,
    ) -> Result<StepResult, RolloutError> {
        // A sandbox must not be asked twice at once for one action.
        if !lock(&self.stepping).insert(id.into()) {
            return Err(RolloutError::Unavailable(format!("a step of rollout {id} is under way; try again")));
        }
        let _claim = Claim(&self.stepping, id);
        let mut rollout: Rollout = self.store.require(id)?;
        if turn == rollout.turns().count() && rollout.ending.is_none() {
            let task: Task = self.store.require(&rollout.task)?;
            let before = rollout.clone();
            if let Err(error) = self.advance(session, &task, &mut rollout, reply.clone()).await {
                self.save(&Rollout { session: rollout.session, ..before })?;
                return Err(error);
            }
            self.save(&rollout)?;
        }
        let taken = rollout.turns().count();
        match rollout.turns().nth(turn) {
            Some((earlier, messages)) if *earlier == reply => {
                let ending = rollout.ending.clone().filter(|_| turn + 1 == taken);
                Ok(StepResult { messages: messages.into(), done: ending.is_some(), ending })
            }
            Some(_) => Err(RolloutError::Conflict(format!(
                "turn {turn} of rollout {id} has another message; reset a new rollout to try again"
            ))),
            None if rollout.ending.is_some() => {
                Err(RolloutError::Conflict(format!("rollout {id} is done; score it")))
            }
            None => {
                Err(RolloutError::Conflict(format!("the next turn of rollout {id} is {taken}, not {turn}")))
            }
        }
    }

    /// What the learnt worlds would answer to the calls that ended a task of one turn. Nothing is stored, and the
    /// reward does not change. Empty if there are no such calls, or no world knows.
    pub async fn observe(&self, session: &Session<'_>, id: &str) -> Result<Vec<Message>, RolloutError> {
        let mut rollout: Rollout = self.store.require(id)?;
        let task: Task = self.store.require(&rollout.task)?;
        let replies = rollout.transcript.len();
        if task.needs_world() || rollout.transcript.last().is_none_or(|reply| reply.tool_calls.is_empty()) {
            return Ok(Vec::new());
        }
        self.worlds.answer(session, &task, &mut rollout).await?;
        Ok(rollout.transcript.split_off(replies))
    }

    pub(super) fn opening(&self, task: &Task, hinted: bool) -> Opening {
        let mut messages = task.opening.clone();
        unsign_if_masked(&mut messages);
        if let Some(hint) = task.hint.as_ref().filter(|_| hinted) {
            // Some chat templates refuse two messages of the user in a row.
            match messages.last_mut().filter(|last| last.role == "user").map(|last| &mut last.content) {
                Some(Value::String(text)) => *text += &format!("\n\nHint: {hint}"),
                _ => messages.push(Message::user(format!("Hint: {hint}"))),
            }
        }
        let turns = self.most_turns(task);
        Opening { messages, tools: task.tools.clone(), sampling: task.setup.sampling.clone(), turns }
    }

    /// Adds a reply and the world's answer, and ends the rollout at a limit.
    pub(super) async fn advance(
        &self,
        session: &Session<'_>,
        task: &Task,
        rollout: &mut Rollout,
        reply: Message,
    ) -> Result<(), RolloutError> {
        let is_for_nobody = reply.tool_calls.is_empty() && task.user.is_none();
        if rollout.transcript.is_empty() {
            rollout.worlds = self.worlds.setup(session, task, &rollout.conditions)?;
        }
        rollout.unanswered = None;
        rollout.transcript.push(reply);
        rollout.ending = match !task.needs_world() || is_for_nobody {
            true => Some(RolloutEnding::Done),
            false => self
                .worlds
                .answer(session, task, rollout)
                .await?
                .or_else(|| self.limit_reached(task, rollout)),
        };
        if rollout.ending.is_some() {
            self.worlds.close(rollout).await;
        }
        Ok(())
    }

    pub(super) fn limit_reached(&self, task: &Task, rollout: &Rollout) -> Option<RolloutEnding> {
        if rollout.turns().count() >= self.most_turns(task) {
            return Some(RolloutEnding::OutOfTurns);
        }
        let is_long = estimated_tokens(&unsigned(&rollout.transcript)) >= self.config.rollouts.max_tokens;
        is_long.then_some(RolloutEnding::OutOfTokens)
    }

    fn most_turns(&self, task: &Task) -> usize {
        self.config.rollouts.max_turns.get().min(task.turns as usize)
    }

    /// Its task may have been erased while a world or a judge was being asked.
    pub(super) fn save(&self, rollout: &Rollout) -> Result<(), StoreError> {
        self.store.require::<Task>(&rollout.task)?;
        self.store.put(rollout)
    }
}
