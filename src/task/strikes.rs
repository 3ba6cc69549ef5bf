//! Strikes a lesson, and restores it. No job may run meanwhile.

use std::collections::BTreeSet;

use crate::model::*;
use crate::store::{Changes, Result, Store};

/// Takes the task's lesson out of use, with its variants. A lesson that is struck already stays as it is.
pub fn strike(store: &Store, task: &Task, by: Option<String>) -> Result<()> {
    if store.strike_on(task)?.is_some() {
        return Ok(());
    }
    let original = store.original_of(task)?;
    let tasks = tasks_of_lesson(store, task)?;
    // The batches go first. After a crash, the same request then finishes the work.
    store.withdraw_batches(&tasks)?;
    let mut changes = Changes::default();
    if let Some(mut source) = store.get::<Synthesized>(&task.source)? {
        source.refused.extend(source.tasks.extract_if(.., |id| tasks.contains(id)).map(refusal));
        changes.put(&source);
    }
    let lesson = Strike::key_of(&original);
    changes.put(&Strike {
        lesson,
        task: original.id,
        agent: original.setup.agent,
        at: chrono::Utc::now(),
        by,
    });
    store.commit(changes)?;
    store.flush()
}

pub fn restore(store: &Store, task: &Task) -> Result<()> {
    let Some(strike) = store.strike_on(task)? else { return Ok(()) };
    let tasks = tasks_of_lesson(store, task)?;
    if let Some(mut source) = store.get::<Synthesized>(&task.source)? {
        let is_its = |it: &mut Refused| it.fault == TaskFault::Struck && tasks.contains(&it.task);
        source.tasks.extend(source.refused.extract_if(.., is_its).map(|it| it.task));
        store.put(&source)?;
    }
    store.remove::<Strike>(strike.lesson)?;
    store.flush()
}

/// The task, and those of its source's present tasks that have its lesson.
pub fn tasks_of_lesson(store: &Store, task: &Task) -> Result<BTreeSet<TaskId>> {
    let lesson = Strike::key_of(&store.original_of(task)?);
    let Synthesized { tasks, refused, .. } = store.get(&task.source)?.unwrap_or_default();
    let mut own = BTreeSet::from([task.id.clone()]);
    for id in tasks.into_iter().chain(refused.into_iter().map(|it| it.task)) {
        let Some(other) = store.get::<Task>(&id)? else { continue };
        own.extend((Strike::key_of(&store.original_of(&other)?) == lesson).then_some(id));
    }
    Ok(own)
}

pub(super) fn refusal(task: TaskId) -> Refused {
    Refused { task, fault: TaskFault::Struck, reason: "a person struck its lesson as wrong".into() }
}
