//! Removals that take several tables, so that nothing is left that names what is gone.

use std::collections::BTreeSet;

use super::error::Result;
use super::record::Record;
use super::state::Store;
use super::tables::{Holds, Owner, TABLES};
use crate::model::*;

impl Store {
    /// From every table that holds such an owner's data, removes the records of those that are gone.
    pub fn remove_data_of(&self, owner: Owner, is_gone: impl Fn(&str) -> Result<bool>) -> Result<()> {
        for table in TABLES {
            let Holds::DataOf(declared, owners_of) = table.holds else { continue };
            if declared != owner {
                continue;
            }
            let prefix = format!("{}/", table.name);
            for entry in self.state()?.scan_prefix(&prefix) {
                let (key, value) = entry?;
                for id in owners_of(&key, &value)? {
                    if is_gone(&id)? {
                        self.remove_from(table.name, &String::from_utf8_lossy(&key[prefix.len()..]))?;
                        break;
                    }
                }
            }
        }
        Ok(())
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

    /// Removes what is known of episodes that retention has removed. Their tasks stay.
    pub fn remove_orphans(&self) -> Result<()> {
        let is_kept = |id: &String| -> Result<bool> {
            Ok(self.archive().get::<Episode>(id)?.is_some()
                || self.get::<Synthesized>(id)?.is_some()
                || self.get::<FailureMode>(id)?.is_some())
        };
        self.remove_if(|it: &LookUps| it.about.iter().try_fold(true, |none, id| Ok(none && !is_kept(id)?)))?;
        self.remove_data_of(Owner::Episode, |episode| Ok(self.archive().get::<Episode>(episode)?.is_none()))
    }

    pub fn remove_steps(&self, batch: &BatchId) -> Result<()> {
        self.steps_of(batch).try_for_each(|step| self.remove::<TrainingStep>(step?.key()))
    }

    /// Removes each batch that has no checkpoint yet and holds one of these tasks. Gives how many.
    pub fn withdraw_batches(&self, tasks: &BTreeSet<TaskId>) -> Result<usize> {
        if tasks.is_empty() {
            return Ok(0);
        }
        self.withdraw_batches_if(|batch| batch.tasks_and_rehearsal().any(|task| tasks.contains(task)))
    }

    pub fn withdraw_batches_if(&self, is_unwanted: impl Fn(&Batch) -> bool) -> Result<usize> {
        let _batches = self.hold_batches();
        self.remove_if(|batch: &Batch| {
            let is_trained = self.get::<Lease>(&batch.id)?.is_some_and(|lease| lease.checkpoint.is_some());
            Ok(!is_trained && is_unwanted(batch))
        })
    }

    /// With all that was made of them.
    pub fn remove_tasks(&self, tasks: &BTreeSet<TaskId>) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let anchors = self.anchors_written_from(tasks)?;
        let tasks = &(tasks | &anchors);
        self.withdraw_batches(tasks)?;
        for verdict in self.all::<Verdict>() {
            let mut verdict = verdict?;
            verdict.pairs.retain(|pair| !tasks.contains(pair.task.as_str()));
            self.put(&verdict)?;
        }
        // The anchors go first. After a crash, only what they were written from leads to them.
        self.remove_data_of(Owner::Task, |task| Ok(anchors.contains(task)))?;
        self.remove_data_of(Owner::Task, |task| Ok(tasks.contains(task)))?;
        // A trainer may have begun a rollout meanwhile.
        self.remove_if(|rollout: &Rollout| Ok(tasks.contains(&rollout.task))).map(drop)
    }

    /// Removes the tasks of episodes that were first found gone `before` then. Those of a batch stay, since
    /// they show what a checkpoint was trained on, and so do those that its anchors were written from.
    pub fn expire_tasks(&self, before: Time, now: Time) -> Result<()> {
        let mut expired = BTreeSet::new();
        for synthesized in self.all::<Synthesized>() {
            let Some(episode) = EpisodeId::parse(&synthesized?.source) else { continue };
            match (self.archive().get::<Episode>(&episode)?, self.get::<ExpiredSource>(&episode)?) {
                (None, None) => self.put(&ExpiredSource { episode, at: now })?,
                (None, Some(outlived)) if outlived.at < before => drop(expired.insert(episode)),
                (Some(_), Some(_)) => self.remove::<ExpiredSource>(&episode)?,
                _ => {}
            }
        }
        if expired.is_empty() {
            return Ok(());
        }
        let mut tasks = BTreeSet::new();
        let mut batched = BTreeSet::new();
        self.all()
            .try_for_each(|batch| batch.map(|it: Batch| batched.extend(it.tasks_and_rehearsal().cloned())))?;
        for id in batched.clone() {
            batched.extend(self.get::<Task>(id)?.into_iter().flat_map(|anchor| anchor.written_from));
        }
        for task in self.all::<Task>() {
            let Task { id, source, .. } = task?;
            tasks.extend((expired.contains(source.as_str()) && !batched.contains(&id)).then_some(id));
        }
        self.drop_from_use(&tasks)?;
        self.remove_tasks(&tasks)?;
        self.remove_data_of(Owner::Source, |source| Ok(expired.contains(source)))
    }
}
