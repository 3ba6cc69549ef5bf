//! Reads and writes that span tables.

use std::collections::BTreeMap;

use super::tables::CallPlace;
use super::{Changes, Record, Result, Store};
use crate::model::{Call, Episode, EpisodeId, Rubric, Synthesized, Task, TaskId, Transcript};

impl Changes {
    pub fn put_call(&mut self, call: &Call) {
        self.put(call);
        self.put(&CallPlace { id: call.id.clone(), key: call.key() });
    }
}

impl Store {
    pub fn call(&self, id: &str) -> Result<Call> {
        self.require(self.require::<CallPlace>(id)?.key)
    }

    /// The episode as it stood after its first `calls` calls.
    pub fn transcript(&self, id: &EpisodeId, calls: u32) -> Result<Transcript> {
        let calls = self.with_prefix(&format!("{id}/")).take(calls as usize).collect::<Result<_>>()?;
        Ok(Transcript::new(&self.require::<Episode>(id)?, calls))
    }

    /// The highest version of each failure mode's rubric.
    pub fn current_rubrics(&self) -> Result<BTreeMap<String, Rubric>> {
        let mut rubrics = self.all().collect::<Result<Vec<Rubric>>>()?;
        rubrics.sort_by_key(|rubric| rubric.version);
        Ok(rubrics.into_iter().map(|rubric| (rubric.failure_mode.clone(), rubric)).collect())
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
}
