//! Reads and writes that span the state's tables.

use std::collections::{BTreeMap, BTreeSet};

use super::{Result, Store};
use crate::model::{Batch, Episode, EpisodeId, Feedback, Lease, Mined, Rubric, Synthesized, Task, TaskId};

impl Store {
    pub fn feedback(&self, episode: &EpisodeId) -> Result<Vec<Feedback>> {
        self.with_prefix(&format!("{episode}/")).collect()
    }

    /// The highest version of each rubric, by agent and failure mode.
    pub fn current_rubrics(&self) -> Result<BTreeMap<(String, String), Rubric>> {
        let mut rubrics = self.all().collect::<Result<Vec<Rubric>>>()?;
        rubrics.sort_by_key(|rubric| rubric.version);
        Ok(rubrics
            .into_iter()
            .map(|rubric| ((rubric.agent.clone(), rubric.failure_mode.clone()), rubric))
            .collect())
    }

    /// The tasks in use, those of the newest recorded episodes first.
    pub fn current_task_ids(&self) -> Result<Vec<TaskId>> {
        let mut ids = Vec::new();
        for synthesized in self.all::<Synthesized>().rev() {
            ids.extend(synthesized?.tasks);
        }
        Ok(ids)
    }

    pub fn current_tasks(&self) -> Result<impl Iterator<Item = Result<Task>>> {
        Ok(self.current_task_ids()?.into_iter().map(|id| self.require(id)))
    }

    /// Removes the findings and feedback of episodes that retention has removed.
    pub fn remove_orphans(&self) -> Result<()> {
        let is_gone = |episode: &EpisodeId| Ok(self.archive().get::<Episode>(episode)?.is_none());
        self.remove_if(|mined: &Mined| is_gone(&mined.episode))?;
        self.remove_if(|feedback: &Feedback| is_gone(&feedback.episode)).map(drop)
    }

    /// Removes each batch that has no checkpoint yet and holds one of these tasks. Gives how many.
    pub fn withdraw_batches(&self, tasks: &BTreeSet<TaskId>) -> Result<usize> {
        self.remove_if(|batch: &Batch| {
            let is_trained = self.get::<Lease>(&batch.id)?.is_some_and(|lease| lease.checkpoint.is_some());
            let is_withdrawn = !is_trained && batch.tasks.iter().any(|task| tasks.contains(task));
            if is_withdrawn {
                self.remove::<Lease>(&batch.id)?;
            }
            Ok(is_withdrawn)
        })
    }
}
