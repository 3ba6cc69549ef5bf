//! Puts the training tasks that are in band into a batch, one for each agent and base model.

use std::collections::{BTreeMap, BTreeSet};

use super::live_calibration;
use crate::config;
use crate::model::{Band, Batch, BatchId, CheckpointId, Id, Lease, Routing, Split, Target, TaskId};
use crate::store::{self, Store};

pub fn curate(store: &Store, routing: &Routing, settings: &config::Curate) -> anyhow::Result<String> {
    let mut in_band: BTreeMap<Target, Vec<TaskId>> = BTreeMap::new();
    for task in store.current_tasks()? {
        let task = task?;
        let band = live_calibration(store, routing, &task)?.map(|calibration| calibration.band);
        if let (Split::Train, Some(Band::Within), Some(target)) = (task.side.split, band, task.setup.target())
        {
            in_band.entry(target).or_default().push(task.id);
        }
    }
    if in_band.is_empty() {
        return Ok(format!("0 of {} tasks in band", settings.min_tasks));
    }
    let curate_target = |(target, tasks): (Target, _)| {
        Ok(format!("{target}: {}", batch(store, &target, routing.get(&target), tasks, settings)?))
    };
    Ok(in_band.into_iter().map(curate_target).collect::<store::Result<Vec<_>>>()?.join("; "))
}

fn batch(
    store: &Store,
    target: &Target,
    parent: Option<&CheckpointId>,
    mut tasks: Vec<TaskId>,
    settings: &config::Curate,
) -> store::Result<String> {
    let mut trained = BTreeSet::new();
    for earlier in store.all::<Batch>() {
        let earlier = earlier?;
        if earlier.target != *target {
            continue;
        }
        if store.get::<Lease>(&earlier.id)?.is_none_or(|lease| lease.checkpoint.is_none()) {
            return Ok(format!("{} is still waiting for a trainer's checkpoint", earlier.id));
        }
        trained.extend(earlier.tasks);
    }
    // Without new tasks, training again would only give the gate more chances to err.
    let new = tasks.iter().filter(|task| !trained.contains(*task)).count();
    if new < settings.min_tasks.get() {
        return Ok(format!("{new} of {} new tasks in band", settings.min_tasks));
    }
    tasks.sort_by_key(|task| trained.contains(task));
    tasks.truncate(settings.max_tasks.get());
    tasks.sort();
    let id = BatchId::of(&(target, parent, &tasks));
    let note = format!("{id} holds {} tasks", tasks.len());
    store.put(&Batch {
        id,
        target: target.clone(),
        parent: parent.cloned(),
        tasks,
        created_at: chrono::Utc::now(),
    })?;
    Ok(note)
}
