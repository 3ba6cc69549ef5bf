//! Removals that take several tables, so that nothing is left that names what is gone.

use std::collections::BTreeSet;

use super::error::Result;
use super::record::Record;
use super::state::Store;
use super::tables::{Holds, Owner, TABLES, Table};
use super::task_heads::TaskHeads;
use crate::model::*;

impl Store {
    /// From every table that holds such an owner's data, removes the records of these owners.
    pub fn remove_data_of(&self, owner: Owner, ids: &BTreeSet<impl AsRef<str>>) -> Result<()> {
        let ids = BTreeSet::from_iter(ids.iter().map(AsRef::as_ref));
        for table in TABLES.iter().filter(|_| !ids.is_empty()) {
            match table.holds {
                Holds::KeyedBy(declared) if declared == owner => {
                    for id in &ids {
                        self.remove_owned(table, owner, id, |own| Ok(own == *id))?;
                    }
                }
                _ => self.remove_owned(table, owner, "", |id| Ok(ids.contains(id)))?,
            }
        }
        Ok(())
    }

    /// Among the table's records whose keys have this start.
    fn remove_owned(
        &self,
        table: &Table,
        owner: Owner,
        start: &str,
        is_gone: impl Fn(&str) -> Result<bool>,
    ) -> Result<()> {
        if !matches!(table.holds, Holds::DataOf(declared, _) | Holds::KeyedBy(declared) if declared == owner)
        {
            return Ok(());
        }
        for entry in self.state()?.scan_prefix(format!("{}/{start}", table.name)) {
            let (key, value) = entry?;
            let own_key = String::from_utf8_lossy(&key[table.name.len() + 1..]);
            let owners = match table.holds {
                Holds::DataOf(_, owners_of) => owners_of(&key, &value)?,
                _ => own_key.split('/').take(1).map(Into::into).collect(),
            };
            for id in owners {
                if is_gone(&id)? {
                    self.remove_from(table.name, &own_key)?;
                    break;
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

    /// Those that have no checkpoint yet, and so can be withdrawn.
    pub fn waiting_batches(&self) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for batch in self.all::<Batch>() {
            let batch = batch?;
            batches.extend((!self.is_trained(&batch)?).then_some(batch));
        }
        Ok(batches)
    }

    fn is_trained(&self, batch: &Batch) -> Result<bool> {
        Ok(self.get::<Lease>(&batch.id)?.is_some_and(|lease| lease.checkpoint.is_some()))
    }

    /// Removes what is known of episodes that retention has removed. Their tasks stay.
    pub fn remove_orphans(&self) -> Result<()> {
        let is_kept = |id: &String| -> Result<bool> {
            Ok(self.archive().get::<Episode>(id)?.is_some()
                || self.get::<Synthesized>(id)?.is_some()
                || self.get::<FailureMode>(id)?.is_some())
        };
        self.remove_if(|it: &LookUps| it.about.iter().try_fold(true, |none, id| Ok(none && !is_kept(id)?)))?;
        let is_gone = |episode: &str| Ok(self.archive().get::<Episode>(episode)?.is_none());
        TABLES.iter().try_for_each(|table| self.remove_owned(table, Owner::Episode, "", is_gone))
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
        self.remove_if(|batch: &Batch| Ok(!self.is_trained(batch)? && is_unwanted(batch)))
    }

    /// With all that was made of them.
    pub fn remove_tasks(&self, tasks: &BTreeSet<TaskId>, heads: &TaskHeads) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let anchors = heads.anchors_written_from(tasks);
        let tasks = &(tasks | &anchors);
        self.withdraw_batches(tasks)?;
        for verdict in self.all::<Verdict>() {
            let mut verdict = verdict?;
            verdict.pairs.retain(|pair| !tasks.contains(pair.task.as_str()));
            self.put(&verdict)?;
        }
        // The anchors go first. After a crash, only what they were written from leads to them.
        self.remove_data_of(Owner::Task, &anchors)?;
        self.remove_data_of(Owner::Task, tasks)?;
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
        let mut batched = BTreeSet::new();
        self.all()
            .try_for_each(|batch| batch.map(|it: Batch| batched.extend(it.tasks_and_rehearsal().cloned())))?;
        for id in batched.clone() {
            batched.extend(self.get::<Task>(id)?.into_iter().flat_map(|anchor| anchor.written_from));
        }
        let heads = self.task_heads()?;
        let tasks = heads.ids_where(|it| expired.contains(it.source.as_str()) && !batched.contains(&it.id));
        self.drop_from_use(&tasks)?;
        self.remove_tasks(&tasks, &heads)?;
        self.remove_data_of(Owner::Source, &expired)
    }
}
