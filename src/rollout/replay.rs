//! Plays known replies in a task's world: a stored rollout's, or the task's own reference.

use serde::{Deserialize, Serialize};

use super::environment::{Environment, RolloutError};
use crate::model::{Conditions, Message, Rollout, RolloutEnding, Task, digest};
use crate::plugin::Session;
use crate::world::NO_WORLD;

#[derive(Serialize, Deserialize)]
pub struct ReplayedRollout {
    /// Whether the transcript, the ending and the reward are the stored ones.
    pub same: bool,
    pub reward: Option<f64>,
    /// It is not stored.
    pub rollout: Rollout,
}

impl Environment {
    /// With today's worlds and scorers, and the rollout's own seed.
    pub async fn replay(&self, session: &Session<'_>, id: &str) -> Result<ReplayedRollout, RolloutError> {
        let stored = self.finished(id)?;
        if let Some(program) = &stored.conditions.program {
            return Err(RolloutError::Conflict(format!(
                "program {program} ran the tools of rollout {id}, so only it can"
            )));
        }
        let task: Task = self.store.require(&stored.task)?;
        let replies = stored.turns().map(|(reply, _)| reply);
        let rollout = self.play(session, &task, stored.conditions.clone(), replies).await?;
        let same = rollout.transcript == stored.transcript
            && rollout.ending == stored.ending
            && (stored.scores.is_empty() || rollout.reward() == stored.reward());
        Ok(ReplayedRollout { same, reward: rollout.reward(), rollout })
    }

    /// Why the task's reference does not pass in its world, if it does not.
    pub async fn obstacle(
        &self,
        session: &Session<'_>,
        task: &Task,
        conditions: Conditions,
    ) -> Result<Option<String>, RolloutError> {
        if !task.needs_world() {
            return Ok(None);
        }
        if conditions.sandbox.is_none() && self.store.worlds_of(&task.setup.agent)?.is_empty() {
            return Err(RolloutError::Unavailable(NO_WORLD.into()));
        }
        let played = self.play(session, task, conditions, task.reference_replies()).await?;
        Ok(match (played.ending, played.scores.into_iter().find(|score| score.passed() == Some(false))) {
            (Some(RolloutEnding::LeftTheWorld { reason }), _) => Some(reason),
            (_, Some(failed)) => Some(format!("its reference fails in the world: {}", failed.reason)),
            _ => None,
        })
    }

    /// Takes a rollout that was played in other worlds, or under other limits, as far as today's give the
    /// same answers. Its replies up to there would be drawn the same, so they stand.
    pub(super) async fn bring_up_to_date(
        &self,
        session: &Session<'_>,
        task: &Task,
        old: Rollout,
    ) -> Result<Rollout, RolloutError> {
        if old.transcript.is_empty() || old.worlds == self.worlds.setup(session, task, &old.conditions)? {
            return Ok(old);
        }
        let mut rollout = Rollout::new(old.id.clone(), old.task.clone(), old.conditions.clone());
        rollout.effort = old.effort;
        for (reply, _) in old.turns() {
            if rollout.ending.is_none() && old.transcript.starts_with(&rollout.transcript) {
                self.advance(session, task, &mut rollout, reply.clone()).await?;
            }
        }
        self.save(&rollout)?;
        Ok(rollout)
    }

    async fn play(
        &self,
        session: &Session<'_>,
        task: &Task,
        conditions: Conditions,
        replies: impl Iterator<Item = &Message>,
    ) -> Result<Rollout, RolloutError> {
        // A sandbox may keep its state under the rollout's id.
        let id = format!("replay-{}", digest(&uuid::Uuid::new_v4().as_u128()));
        let mut rollout = Rollout::new(id, task.id.clone(), conditions);
        for reply in replies {
            if rollout.ending.is_none() {
                self.advance(session, task, &mut rollout, reply.clone()).await?;
            }
        }
        self.worlds.close(&mut rollout).await;
        rollout.scores = self.scores(session, task, &rollout).await?;
        Ok(rollout)
    }
}
