//! Samples training tasks from the live model, to find those that it can learn from.

use std::cmp::Reverse;

use super::{Learner, live_checkpoint, with_remarks};
use crate::env::{Forecast, Policy, Sampler};
use crate::model::{Band, Calibration, Export, Grounding, Routing, Split, Task, TaskId};
use crate::plugin::Plugin;
use crate::{stats, store};

/// Of one task, however often the plugin asks for more.
const MOST_ROLLOUTS: usize = 64;
/// What a task is expected to take, until some have been calibrated.
const USUAL_ROLLOUTS: f64 = 10.0;

struct Waiting {
    tasks: Vec<TaskId>,
    later: usize,
    without_model: usize,
}

impl Learner<'_> {
    pub async fn calibrate(self, sampler: &Sampler<'_>, routing: &Routing) -> anyhow::Result<String> {
        let plugin = self.session.with(Export::Calibrate)?;
        let Waiting { tasks, later, without_model } = self.waiting(plugin, routing)?;
        let measure = async |task: Task| {
            let calibration = self.measure(plugin, sampler, routing, &task).await?;
            self.store.put(&calibration)?;
            Ok(calibration)
        };
        let mut measured = sampler.map(&tasks, measure).await?;
        loop {
            let room = self.config.calibrate.max_tasks.get().saturating_sub(measured.len());
            match self.vary(routing, room).await?.as_slice() {
                [] => break,
                variants => measured.extend(sampler.map(variants, measure).await?),
            }
        }

        let mut note = with_remarks(
            describe(&measured),
            [
                (measured.len() - tasks.len(), "of them are new variants"),
                (later, "wait for the next run"),
                (without_model, "were imported with no `model`, and cannot be sampled"),
            ],
        );
        if let Some(failure) = sampler.failure() {
            let is_any_clear = measured.iter().any(|calibration| calibration.band != Band::Unclear);
            anyhow::ensure!(is_any_clear, "no task could be sampled: {failure}");
            note += &format!("; {failure}");
        }
        Ok(note)
    }

    /// Each task is expected to take as many rollouts as those before it did. Variants are not foreseen.
    pub fn forecast_calibration(self, routing: &Routing) -> anyhow::Result<Forecast> {
        let (settings, mut taken) = (&self.config.calibrate, Vec::new());
        for calibration in self.store.all::<Calibration>() {
            taken.extend(Some(calibration?.rewards.len() as f64).filter(|count| *count > 0.0));
        }
        let (count, at_once) =
            (stats::mean(&taken).unwrap_or(USUAL_ROLLOUTS).round() as usize, settings.rollouts.get());
        let Waiting { tasks, .. } = self.waiting(self.session.with(Export::Calibrate)?, routing)?;
        let mut forecast = Forecast { tasks: tasks.len(), ..Forecast::default() };
        for id in tasks {
            let task: Task = self.store.require(id)?;
            let policy = self.calibration_policy(routing, &task);
            self.environment.forecast(&task, policy, count.max(at_once), at_once, &mut forecast)?;
            let hinted = task.hint.as_ref().map_or(0, |_| settings.hinted_rollouts);
            self.environment.forecast(
                &task,
                Policy { hinted: true, ..policy },
                hinted,
                hinted.max(1),
                &mut forecast,
            )?;
        }
        Ok(forecast)
    }

    /// The tasks of the most widespread failure modes come first.
    fn waiting(self, plugin: &Plugin, routing: &Routing) -> store::Result<Waiting> {
        let importance = self.importance()?;
        let (mut new, mut unclear, mut without_model) = (Vec::new(), Vec::new(), 0);
        for task in self.store.current_tasks()? {
            let task = task?;
            match self.live_calibration(routing, &task)? {
                _ if task.side.split != Split::Train => {}
                _ if task.setup.model.is_none() => without_model += 1,
                Some(known) if known.plugin == plugin.reference && known.band != Band::Unclear => {}
                Some(_) => unclear.push(task.id),
                None => new.push((Reverse(importance(&task)), (task.side.split_key, task.id))),
            }
        }
        new.sort_by_key(|(importance, _)| *importance);
        // Neither one source, nor tasks that could not be sampled before, may crowd out the rest.
        let mut tasks = stats::in_turns(new.into_iter().map(|(_, task)| task));
        tasks.extend(unclear);
        let later = tasks.split_off(tasks.len().min(self.config.calibrate.max_tasks.get())).len();
        Ok(Waiting { tasks, later, without_model })
    }

    /// Spends rollouts only until the plugin is sure of the band.
    async fn measure(
        self,
        plugin: &Plugin,
        sampler: &Sampler<'_>,
        routing: &Routing,
        task: &Task,
    ) -> anyhow::Result<Calibration> {
        let (policy, at_once) =
            (self.calibration_policy(routing, task), self.config.calibrate.rollouts.get());
        let obstacle = sampler.obstacle(task, policy).await?;
        let (mut rewards, mut band) =
            (Vec::new(), obstacle.as_ref().map_or(Band::Unclear, |_| Band::Unplayable));
        while band == Band::Unclear && rewards.len() < MOST_ROLLOUTS {
            let before = rewards.len();
            rewards = sampler.rewards(task, policy, before + at_once).await?;
            band = self.session.calibrate(plugin, &task.id, &rewards).await.unwrap_or(Band::Unclear);
            let is_failing = sampler.failure().is_some() && rewards[before..].iter().all(Option::is_none);
            if is_failing || self.session.is_set_aside(plugin) {
                break;
            }
        }
        let grounding = match band {
            Band::Within | Band::TooHard => self.ground(sampler, task, policy, &rewards).await?,
            _ => None,
        };
        let was_too_easy = self.store.get::<Calibration>(&task.id)?.is_some_and(|it| it.in_regression_set);
        Ok(Calibration {
            task: task.id.clone(),
            checkpoint: policy.checkpoint.cloned(),
            worlds: self.environment.worlds_setup(task)?,
            rewards,
            band,
            in_regression_set: was_too_easy || band == Band::TooEasy,
            obstacle,
            grounding,
            varied: false,
            plugin: plugin.reference.clone(),
        })
    }

    /// A gap shows that the task can be solved by a model that knows what its source or hindsight does.
    async fn ground(
        self,
        sampler: &Sampler<'_>,
        task: &Task,
        policy: Policy<'_>,
        unhinted: &[Option<f64>],
    ) -> store::Result<Option<Grounding>> {
        let count = self.config.calibrate.hinted_rollouts;
        if task.hint.is_none() || count == 0 {
            return Ok(None);
        }
        let rewards = sampler.rewards(task, Policy { hinted: true, ..policy }, count).await?;
        let gap = stats::known_mean(&rewards)
            .zip(stats::known_mean(unhinted))
            .map(|(with, without)| with - without);
        Ok(Some(Grounding { rewards, gap }))
    }

    fn calibration_policy<'a>(self, routing: &'a Routing, task: &Task) -> Policy<'a> {
        let temperature = Some(self.config.calibrate.temperature);
        Policy { checkpoint: live_checkpoint(routing, task), temperature, ..Policy::default() }
    }
}

fn describe(measured: &[Calibration]) -> String {
    if measured.is_empty() {
        return "no training task is waiting for calibration".into();
    }
    let count = |band| measured.iter().filter(|calibration| calibration.band == band).count();
    let rollouts: usize = measured.iter().map(|calibration| calibration.rewards.len()).sum();
    let gaps = measured.iter().filter_map(|calibration| calibration.grounding.as_ref()?.gap);
    let obstacle = measured.iter().find_map(|it| Some(format!("{}: {}", it.task, it.obstacle.as_ref()?)));
    let note = format!(
        "{} of {} tasks in band, from {rollouts} rollouts; {} too easy, {} too hard",
        count(Band::Within),
        measured.len(),
        count(Band::TooEasy),
        count(Band::TooHard)
    );
    with_remarks(
        note,
        [
            (gaps.filter(|gap| *gap > 0.0).count(), "go better with their hint"),
            (count(Band::Retired), "were retired"),
            (count(Band::Unclear), "lack enough scores"),
            (count(Band::Unplayable), &format!("are unplayable, such as {}", obstacle.unwrap_or_default())),
        ],
    )
}
