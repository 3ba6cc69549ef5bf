//! Samples training tasks from the live model, to find those that it can learn from.

use super::{live_calibration, live_checkpoint};
use crate::config;
use crate::env::{Policy, Sampler};
use crate::model::{Band, Calibration, Routing, Split, Task};
use crate::plugin::{Export, Plugins};
use crate::store::Store;

/// How often the plugin may ask for more rollouts of one task.
const ROUNDS: usize = 3;

pub async fn calibrate(
    store: &Store,
    plugins: &Plugins,
    sampler: &Sampler<'_>,
    routing: &Routing,
    settings: &config::Calibrate,
) -> anyhow::Result<String> {
    let plugin = plugins.with(Export::Calibrate)?;
    let (mut waiting, mut unclear, mut without_model) = (Vec::new(), Vec::new(), 0);
    for task in store.current_tasks()? {
        let task = task?;
        match live_calibration(store, routing, &task)? {
            _ if task.side.split != Split::Train => {}
            _ if task.setup.model.is_none() => without_model += 1,
            Some(known) if known.plugin == plugin.reference && known.band != Band::Unclear => {}
            Some(_) => unclear.push(task.id),
            None => waiting.push(task.id),
        }
    }
    // Tasks that could not be sampled before must not crowd out new ones.
    waiting.extend(unclear);
    let later = waiting.split_off(waiting.len().min(settings.max_tasks.get())).len();

    let measure = async |task: Task| {
        let checkpoint = live_checkpoint(routing, &task);
        let policy = Policy { checkpoint, temperature: Some(settings.temperature) };
        let (mut rewards, mut band) = (Vec::new(), Band::Unclear);
        for round in 1..=ROUNDS {
            rewards = sampler.rewards(&task, policy, round * settings.rollouts.get()).await?;
            band = plugin.calibrate(&rewards)?;
            if band != Band::Unclear || rewards.iter().all(Option::is_none) {
                break;
            }
        }
        store.put(&Calibration {
            task: task.id,
            checkpoint: checkpoint.cloned(),
            rewards,
            band,
            plugin: plugin.reference.clone(),
        })?;
        Ok(band)
    };
    let bands = sampler.map(&waiting, measure).await?;

    let count = |band| bands.iter().filter(|other| **other == band).count();
    let mut note = match bands.len() {
        0 => "no training task is waiting for calibration".into(),
        all => format!(
            "{} of {all} tasks in band; {} always passed, {} never",
            count(Band::Within),
            count(Band::TooEasy),
            count(Band::TooHard)
        ),
    };
    for (tasks, remark) in [
        (count(Band::Unclear), "lack enough scores"),
        (later, "wait for the next run"),
        (without_model, "were imported with no `model`, and cannot be sampled"),
    ] {
        if tasks > 0 {
            note += &format!("; {tasks} {remark}");
        }
    }
    if let Some(failure) = sampler.failure() {
        anyhow::ensure!(count(Band::Unclear) < bands.len(), "no task could be sampled: {failure}");
        note += &format!("; {failure}");
    }
    Ok(note)
}
