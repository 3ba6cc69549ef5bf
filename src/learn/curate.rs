//! Puts the training tasks that are in band into a batch, one for each agent and base model.

use std::collections::{BTreeMap, BTreeSet};

use super::{FEW_USERS, Learner, live_calibration, with_remarks};
use crate::config::Config;
use crate::model::{Band, Batch, BatchId, CheckpointId, Id, Lease, Routing, Split, Target, TaskId};
use crate::stats;
use crate::store::{self, Store};

impl Learner<'_> {
    pub fn curate(self, routing: &Routing) -> anyhow::Result<String> {
        let Self { store, config, .. } = self;
        let mut in_band: BTreeMap<Target, Vec<(String, TaskId)>> = BTreeMap::new();
        for task in store.current_tasks()? {
            let task = task?;
            let band = live_calibration(store, routing, &task)?.map(|calibration| calibration.band);
            if let (Split::Train, Some(Band::Within), Some(target)) =
                (task.side.split, band, task.setup.target())
            {
                in_band.entry(target).or_default().push((task.side.split_key, task.id));
            }
        }
        if in_band.is_empty() {
            return Ok(format!("0 of {} tasks in band", config.curate.min_tasks));
        }
        let curate_target = |(target, tasks): (Target, _)| {
            Ok(format!("{target}: {}", batch(store, &target, routing.get(&target), tasks, config)?))
        };
        Ok(in_band.into_iter().map(curate_target).collect::<store::Result<Vec<_>>>()?.join("; "))
    }
}

/// Each task comes with its split key.
fn batch(
    store: &Store,
    target: &Target,
    parent: Option<&CheckpointId>,
    mut tasks: Vec<(String, TaskId)>,
    config: &Config,
) -> store::Result<String> {
    let settings = &config.curate;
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
    tasks.sort_by_key(|(_, task)| trained.contains(task));
    let room = tasks.len().min(settings.max_tasks.get());
    let mut tasks = stats::capped(tasks, config.split.max_source_share.get(), room);
    let remark = format!("are over their user's split.max_source_share ({FEW_USERS})");
    let over_share = [(room - tasks.len(), remark.as_str())];
    // Without new tasks, training again would only give the gate more chances to err.
    let new = tasks.iter().filter(|task| !trained.contains(*task)).count();
    if new < settings.min_tasks.get() {
        return Ok(with_remarks(format!("{new} of {} new tasks in band", settings.min_tasks), over_share));
    }
    tasks.sort();
    let id = BatchId::of(&(target, parent, &tasks));
    let note = with_remarks(format!("{id} holds {} tasks", tasks.len()), over_share);
    store.put(&Batch {
        id,
        target: target.clone(),
        parent: parent.cloned(),
        tasks,
        created_at: chrono::Utc::now(),
    })?;
    Ok(note)
}
