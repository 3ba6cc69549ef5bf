//! Samples training tasks from the live model, to find those that it can learn from.

use super::{Learner, live_calibration, live_checkpoint, with_remarks};
use crate::env::{Policy, Sampler};
use crate::model::{Band, Calibration, Export, Routing, Split, Task};
use crate::stats;

/// How often the plugin may ask for more rollouts of one task.
const ROUNDS: usize = 3;

impl Learner<'_> {
    pub async fn calibrate(self, sampler: &Sampler<'_>, routing: &Routing) -> anyhow::Result<String> {
        let (store, settings) = (self.store, &self.config.calibrate);
        let plugin = self.session.with(Export::Calibrate)?;
        let (mut waiting, mut unclear, mut without_model) = (Vec::new(), Vec::new(), 0);
        for task in store.current_tasks()? {
            let task = task?;
            match live_calibration(store, routing, &task)? {
                _ if task.side.split != Split::Train => {}
                _ if task.setup.model.is_none() => without_model += 1,
                Some(known) if known.plugin == plugin.reference && known.band != Band::Unclear => {}
                Some(_) => unclear.push(task.id),
                None => waiting.push((task.side.split_key, task.id)),
            }
        }
        // Neither one source, nor tasks that could not be sampled before, may crowd out the rest.
        let mut waiting = stats::in_turns(waiting);
        waiting.extend(unclear);
        let later = waiting.split_off(waiting.len().min(settings.max_tasks.get())).len();

        let measure = async |task: Task| {
            let checkpoint = live_checkpoint(routing, &task);
            let policy = Policy { checkpoint, temperature: Some(settings.temperature) };
            let (mut rewards, mut band) = (Vec::new(), Band::Unclear);
            for round in 1..=ROUNDS {
                rewards = sampler.rewards(&task, policy, round * settings.rollouts.get()).await?;
                band = self.session.calibrate(plugin, &task.id, &rewards).await.unwrap_or(Band::Unclear);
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
        let note = match bands.len() {
            0 => "no training task is waiting for calibration".into(),
            all => format!(
                "{} of {all} tasks in band; {} always passed, {} never",
                count(Band::Within),
                count(Band::TooEasy),
                count(Band::TooHard)
            ),
        };
        let mut note = with_remarks(
            note,
            [
                (count(Band::Retired), "were retired"),
                (count(Band::Unclear), "lack enough scores"),
                (later, "wait for the next run"),
                (without_model, "were imported with no `model`, and cannot be sampled"),
            ],
        );
        if let Some(failure) = sampler.failure() {
            anyhow::ensure!(count(Band::Unclear) < bands.len(), "no task could be sampled: {failure}");
            note += &format!("; {failure}");
        }
        Ok(note)
    }
}
