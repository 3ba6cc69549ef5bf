//! Puts the training tasks that are in band into a batch, one for each base model.

use std::collections::{BTreeMap, BTreeSet};

use super::live_calibration;
use crate::config;
use crate::model::{Band, Batch, BatchId, CheckpointId, Id, Lease, Routing, Split, TaskId};
use crate::store::{self, Store};

pub fn curate(store: &Store, routing: &Routing, settings: &config::Curate) -> anyhow::Result<String> {
    let mut in_band: BTreeMap<String, Vec<TaskId>> = BTreeMap::new();
    for task in store.current_tasks()? {
        let task = task?;
        let band = live_calibration(store, routing, &task)?.map(|calibration| calibration.band);
        if let (Split::Train, Some(Band::InBand), Some(model)) = (task.side.split, band, task.setup.model) {
            in_band.entry(model).or_default().push(task.id);
        }
    }
    if in_band.is_empty() {
        return Ok(format!("0 of {} tasks in band", settings.min_tasks));
    }
    let curate_model = |(model, tasks): (String, _)| {
        Ok(format!("{model}: {}", batch(store, &model, routing.get(&model), tasks, settings)?))
    };
    Ok(in_band.into_iter().map(curate_model).collect::<store::Result<Vec<_>>>()?.join("; "))
}

fn batch(
    store: &Store,
    model: &str,
    parent: Option<&CheckpointId>,
    mut tasks: Vec<TaskId>,
    settings: &config::Curate,
) -> store::Result<String> {
    let mut trained = BTreeSet::new();
    for earlier in store.all::<Batch>() {
        let earlier = earlier?;
        if earlier.model != model {
            continue;
        }
        if store.get::<Lease>(&earlier.id)?.is_none_or(|lease| lease.checkpoint.is_none()) {
            return Ok(format!("{} is still waiting for a trainer's checkpoint", earlier.id));
        }
        trained.extend(earlier.tasks);
    }
    // Without new tasks, training again would only give the gate more chances to err.
    let new = tasks.iter().filter(|task| !trained.contains(task)).count();
    if new < settings.min_tasks.get() {
        return Ok(format!("{new} of {} new tasks in band", settings.min_tasks));
    }
    tasks.sort_by_key(|task| trained.contains(task));
    tasks.truncate(settings.max_tasks.get());
    tasks.sort();
    let id = BatchId::of(&(model, parent, &tasks));
    let note = format!("{id} holds {} tasks", tasks.len());
    store.put(&Batch {
        id,
        model: model.into(),
        parent: parent.cloned(),
        tasks,
        created_at: chrono::Utc::now(),
    })?;
    Ok(note)
}
