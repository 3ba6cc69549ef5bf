//! Removals that take several tables, so that nothing is left that names what is gone.

use std::collections::BTreeSet;

use super::{Record, Result, Store};
use crate::model::*;

impl Store {
    /// With people's word on them.
    pub fn remove_hacks(&self, is_unwanted: impl Fn(&Hack) -> bool) -> Result<usize> {
        self.remove_if(|hack: &Hack| {
            Ok(is_unwanted(hack) && self.remove::<HackLabel>(&hack.id).map(|()| true)?)
        })
    }

    /// Takes these tasks out of use. The next `synthesize` looks at their sources again.
    pub fn drop_from_use(&self, tasks: &BTreeSet<TaskId>) -> Result<()> {
        for synthesized in self.all::<Synthesized>() {
            let mut synthesized = synthesized?;
            let refused = synthesized.refused.extract_if(.., |it| tasks.contains(&it.task)).count();
            if refused + synthesized.tasks.extract_if(.., |task| tasks.contains(task)).count() > 0 {
                self.put(&Synthesized { inputs: String::new(), ..synthesized })?;
            }
        }
        Ok(())
    }

    /// Removes what is known of episodes that retention has removed.
    pub fn remove_orphans(&self) -> Result<()> {
        let is_kept = |id: &String| -> Result<bool> {
            Ok(self.archive().get::<Episode>(id)?.is_some()
                || self.get::<Synthesized>(id)?.is_some()
                || self.get::<FailureMode>(id)?.is_some())
        };
        self.remove_if(|it: &Consulted| {
            it.about.iter().try_fold(true, |none, id| Ok(none && !is_kept(id)?))
        })?;
        self.remove_knowledge(|episode| Ok(self.archive().get::<Episode>(episode)?.is_none()))
    }

    /// Removes the feedback, findings, labels and opinions of some episodes, and the worlds that may hold
    /// their words. Their tasks stay.
    pub fn remove_knowledge(&self, is_gone: impl Fn(&EpisodeId) -> Result<bool>) -> Result<()> {
        self.remove_worlds(|world| {
            world.fitted_on.iter().try_fold(false, |any, it| Ok(any || is_gone(it)?))
        })?;
        self.remove_if(|it: &Audited| is_gone(&it.episode))?;
        self.remove_if(|it: &Exposure| is_gone(&it.episode))?;
        self.remove_if(|it: &Grouped| is_gone(&it.episode))?;
        self.remove_if(|it: &Judged| is_gone(&it.episode))?;
        self.remove_if(|it: &Label| is_gone(&it.episode))?;
        self.remove_if(|it: &Mined| is_gone(&it.episode))?;
        self.remove_if(|it: &Feedback| is_gone(&it.episode)).map(drop)
    }

    /// The content goes first, so that none is left that no world names.
    pub fn remove_worlds(&self, is_unwanted: impl Fn(&World) -> Result<bool>) -> Result<usize> {
        self.remove_if(|world: &World| {
            Ok(is_unwanted(world)? && self.remove::<WorldContent>(&world.id).map(|()| true)?)
        })
    }

    pub fn remove_steps(&self, batch: &BatchId) -> Result<()> {
        self.steps_of(batch).try_for_each(|step| self.remove::<TrainingStep>(step?.key()))
    }

    /// Removes each batch that has no checkpoint yet and holds one of these tasks. Gives how many.
    pub fn withdraw_batches(&self, tasks: &BTreeSet<TaskId>) -> Result<usize> {
        if tasks.is_empty() {
            return Ok(0);
        }
        self.withdraw_batches_if(|batch| batch.tasks.iter().any(|task| tasks.contains(task)))
    }

    pub fn withdraw_batches_if(&self, is_unwanted: impl Fn(&Batch) -> bool) -> Result<usize> {
        let _batches = self.hold_batches();
        self.remove_if(|batch: &Batch| {
            let is_trained = self.get::<Lease>(&batch.id)?.is_some_and(|lease| lease.checkpoint.is_some());
            let is_withdrawn = !is_trained && is_unwanted(batch);
            if is_withdrawn {
                self.remove::<Lease>(&batch.id)?;
                self.remove_steps(&batch.id)?;
            }
            Ok(is_withdrawn)
        })
    }

    /// With all that was made of them.
    pub fn remove_tasks(&self, tasks: &BTreeSet<TaskId>) -> Result<()> {
        self.withdraw_batches(tasks)?;
        for verdict in self.all::<Verdict>() {
            let mut verdict = verdict?;
            verdict.pairs.retain(|pair| !tasks.contains(pair.task.as_str()));
            self.put(&verdict)?;
        }
        self.remove_hacks(|hack| tasks.contains(&hack.task))?;
        for task in tasks {
            self.remove::<Calibration>(task)?;
        }
        // Before the tasks, by which rollouts are found, and after them, for any that a trainer began meanwhile.
        let remove_rollouts = || self.remove_if(|rollout: &Rollout| Ok(tasks.contains(&rollout.task)));
        remove_rollouts()?;
        tasks.iter().try_for_each(|task| self.remove::<Task>(task))?;
        remove_rollouts().map(drop)
    }

    /// Removes the tasks of episodes that were first found gone `before` then. Those of a batch stay, since
    /// they show what a checkpoint was trained on.
    pub fn expire_tasks(&self, before: Time, now: Time) -> Result<()> {
        let mut expired = BTreeSet::new();
        for synthesized in self.all::<Synthesized>() {
            let Some(episode) = EpisodeId::parse(&synthesized?.source) else { continue };
            match (self.archive().get::<Episode>(&episode)?, self.get::<Outlived>(&episode)?) {
                (None, None) => self.put(&Outlived { episode, at: now })?,
                (None, Some(outlived)) if outlived.at < before => drop(expired.insert(episode)),
                (Some(_), Some(_)) => self.remove::<Outlived>(&episode)?,
                _ => {}
            }
        }
        if expired.is_empty() {
            return Ok(());
        }
        let (mut tasks, mut batched) = (BTreeSet::new(), BTreeSet::new());
        self.all().try_for_each(|batch| batch.map(|it: Batch| batched.extend(it.tasks)))?;
        for task in self.all::<Task>() {
            let Task { id, source, .. } = task?;
            tasks.extend((expired.contains(source.as_str()) && !batched.contains(&id)).then_some(id));
        }
        self.drop_from_use(&tasks)?;
        self.remove_tasks(&tasks)?;
        expired.iter().try_for_each(|it| self.remove::<Synthesized>(it).and(self.remove::<Outlived>(it)))
    }
}
