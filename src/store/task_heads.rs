//! Whom and what each task was made from, read without its long parts.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::error::Result;
use super::state::Store;
use crate::model::{Task, TaskId, TaskRubric, UserKey};

#[derive(Deserialize)]
pub struct TaskHead {
    pub id: TaskId,
    pub source: String,
    pub user_keys: Vec<UserKey>,
    pub rubric: TaskRubric,
    #[serde(default)]
    pub written_from: Vec<TaskId>,
}

/// Of every task, in use or not.
pub struct TaskHeads(pub Vec<TaskHead>);

impl Store {
    pub fn task_heads(&self) -> Result<TaskHeads> {
        self.parts_of::<Task, TaskHead>().collect::<Result<_>>().map(TaskHeads)
    }
}

impl TaskHeads {
    pub fn ids_where(&self, is_wanted: impl Fn(&TaskHead) -> bool) -> BTreeSet<TaskId> {
        self.0.iter().filter(|head| is_wanted(head)).map(|head| head.id.clone()).collect()
    }

    pub fn anchors_written_from(&self, tasks: &BTreeSet<TaskId>) -> BTreeSet<TaskId> {
        self.ids_where(|head| head.written_from.iter().any(|it| tasks.contains(it)))
    }
}
