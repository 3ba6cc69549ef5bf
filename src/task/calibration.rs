//! Samples training tasks from the live model, to find those that it can learn from.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::anchors::{AnchorMaker, AnchorReport};
use super::holds::Holds;
use super::methods::Methods;
use super::ranking::{Importance, live_calibration, live_checkpoint};
use super::variants::Variants;
use crate::config::Config;
use crate::model::{
    Band, Calibration, Export, Grounding, Rollout, Routing, Rubric, Split, Synthesized, Task, TaskId,
    Version, World, digest,
};
use crate::plugin::{Plugin, Session};
use crate::rollout::{Environment, Forecast, Playable, Policy, Sampler, SamplingFailure};
use crate::stats;
use crate::store::{self, Reader, Record, Store};

/// Of one task, however often the plugin asks for more.
const MOST_ROLLOUTS: usize = 64;
/// Of one task's rollouts that a server or a scorer fails on, before it is left for the next run.
const MOST_FAILED: usize = 4;
/// What a task is expected to take, until some have been calibrated.
const USUAL_ROLLOUTS: f64 = 10.0;

/// How closely a task's pass rate is measured.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Precision {
    /// Until its band is clear, and then with its hint.
    Full,
    /// Enough to make a batch. A task is trained on whether it is in band or too hard, so one round of
    /// rollouts does. A task of several turns still needs more, to show that its world can play it.
    Rough,
}

impl Precision {
    fn is_one_round(self, task: &Task) -> bool {
        self == Self::Rough && !task.needs_world()
    }
}

struct Waiting {
    tasks: Vec<TaskId>,
    /// How many the live checkpoint has yet to try. The others mostly reuse their rollouts.
    new: usize,
    later: usize,
    without_model: usize,
    on_hold: usize,
}

const READER: Reader = Reader {
    name: "calibrate",
    tables: &[Synthesized::TABLE, Calibration::TABLE, Rubric::TABLE, Version::TABLE, World::TABLE],
};

#[derive(Default, Serialize, Deserialize)]
pub struct CalibrateReport {
    pub measured: Vec<Calibration>,
    /// Of those measured.
    pub new_variants: usize,
    /// For the next run.
    pub waiting: usize,
    pub without_model: usize,
    pub on_hold: usize,
    #[serde(default)]
    pub anchors: AnchorReport,
    pub failure: Option<SamplingFailure>,
}

#[derive(Clone, Copy)]
pub struct Calibrator<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub routing: &'a Routing,
    pub methods: &'a Methods,
    pub precision: Precision,
}

impl<'a> Calibrator<'a> {
    pub async fn run(self, sampler: &Sampler<'_>) -> anyhow::Result<CalibrateReport> {
        let Self { store, config, session, environment, routing, methods, precision } = self;
        let plugin = session.with(Export::Calibrate)?;
        let backlog =
            store.backlog(&READER, &(session.setup()?, Vec::from_iter(routing), methods, precision))?;
        if let Some(report) = backlog.idle_report() {
            return Ok(report);
        }
        let Waiting { tasks, new, later, without_model, on_hold } = self.waiting(plugin)?;
        let measure = async |task: Task| {
            let calibration = self.measure(plugin, sampler, &task).await?;
            store.put(&calibration)?;
            Ok(calibration)
        };
        let mut measured = sampler.map(&tasks, measure).await?;
        let has_room = loop {
            let room = config.calibrate.max_tasks.get().saturating_sub(new + measured.len() - tasks.len());
            let variants = Variants { store, config, session, environment }.make(routing, room).await?;
            if variants.is_empty() {
                break room > 0;
            }
            measured.extend(sampler.map(&variants, measure).await?);
        };
        let anchors = self.anchor_maker().run(sampler, methods).await?;
        let idle = CalibrateReport { without_model, on_hold, ..CalibrateReport::default() };
        let failure = sampler.failure();
        let are_all_clear = measured.iter().all(|calibration| calibration.band != Band::Unclear);
        if later == 0 && has_room && are_all_clear && failure.is_none() && session.failed_calls() == 0 {
            backlog.finish_with_report(&idle)?;
        }
        Ok(CalibrateReport {
            new_variants: measured.len() - tasks.len(),
            measured,
            waiting: later,
            anchors,
            failure,
            ..idle
        })
    }

    /// Each task is expected to take as many rollouts as those before it did. Variants are not foreseen.
    pub fn forecast(self) -> anyhow::Result<Forecast> {
        let settings = &self.config.calibrate;
        let mut taken = Vec::new();
        for calibration in self.store.all::<Calibration>() {
            taken.extend(Some(calibration?.rewards.len() as f64).filter(|count| *count > 0.0));
        }
        let count = stats::mean(&taken).unwrap_or(USUAL_ROLLOUTS).round() as usize;
        let at_once = settings.rollouts.get();
        let Waiting { tasks, .. } = self.waiting(self.session.with(Export::Calibrate)?)?;
        let mut forecast = Forecast { tasks: tasks.len(), ..Forecast::default() };
        for id in tasks {
            let task: Task = self.store.require(id)?;
            let policy = self.policy(&task);
            let count = if self.is_settled_by_one(&task) {
                1
            } else if self.precision.is_one_round(&task) {
                at_once
            } else {
                count.max(at_once)
            };
            self.environment.forecast(&task, policy, count, at_once, &mut forecast)?;
            let hinted = self.hinted_rollouts(&task);
            self.environment.forecast(
                &task,
                Policy { hinted: true, ..policy },
                hinted,
                hinted.max(1),
                &mut forecast,
            )?;
        }
        self.anchor_maker().forecast(self.methods, &mut forecast)?;
        Ok(forecast)
    }

    fn anchor_maker(self) -> AnchorMaker<'a> {
        let Self { store, config, session, environment, routing, .. } = self;
        AnchorMaker { store, config, session, environment, routing }
    }

    /// Tasks that the live checkpoint has yet to try come first, those of the most widespread failure modes
    /// at their head. Then come those whose band is unclear or outdated, the oldest first.
    fn waiting(self, plugin: &Plugin) -> anyhow::Result<Waiting> {
        let importance = Importance::read(self.store)?;
        let holds = Holds::read(self.store, self.config, self.session)?;
        let (mut new, mut outdated, mut without_model, mut on_hold) = (Vec::new(), Vec::new(), 0, 0);
        for task in self.store.current_tasks()? {
            let task = task?;
            match live_calibration(self.store, self.routing, &task)? {
                _ if task.side.split != Split::Train => {}
                _ if task.setup.model.is_none() => without_model += 1,
                _ if holds.on(&task).is_some() => on_hold += 1,
                Some(known) if known.band != Band::Unclear && self.is_current(&known, plugin, &task)? => {}
                Some(known) => outdated.push((known.at, task.id)),
                None => new.push((Reverse(importance.of(&task)), (task.side.split_key, task.id))),
            }
        }
        new.sort_by_key(|(importance, _)| *importance);
        outdated.sort();
        // One source may not crowd out the rest.
        let mut tasks = stats::in_turns(new.into_iter().map(|(_, task)| task));
        let new = tasks.len();
        tasks.extend(outdated.into_iter().map(|(_, task)| task));
        let later = tasks.split_off(tasks.len().min(self.config.calibrate.max_tasks.get())).len();
        Ok(Waiting { tasks, new, later, without_model, on_hold })
    }

    /// A full measurement serves where a rough one would.
    fn is_current(self, known: &Calibration, plugin: &Plugin, task: &Task) -> anyhow::Result<bool> {
        Ok(known.inputs == self.band_inputs(plugin, task, self.precision)?
            || known.inputs == self.band_inputs(plugin, task, Precision::Full)?)
    }

    fn band_inputs(self, plugin: &Plugin, task: &Task, precision: Precision) -> anyhow::Result<String> {
        let settings = &self.config.calibrate;
        let scoring = self.environment.scoring_setup(self.session, task)?;
        let worlds = self.environment.worlds_setup(self.session, task)?;
        let inputs =
            digest(&(&plugin.setup, settings.temperature, settings.hinted_rollouts, scoring, worlds));
        Ok(match precision {
            _ if self.is_settled_by_one(task) => digest(&("greedy", inputs)),
            Precision::Full => inputs,
            Precision::Rough => digest(&("rough", inputs)),
        })
    }

    fn hinted_rollouts(self, task: &Task) -> usize {
        let is_wanted =
            task.hint.is_some() && self.precision == Precision::Full && !self.is_settled_by_one(task);
        if is_wanted { self.config.calibrate.hinted_rollouts } else { 0 }
    }

    /// Only training on weights needs rewards that vary. For the other methods a greedy agent's own reply says
    /// all, and they and the gates use that rollout again.
    fn is_settled_by_one(self, task: &Task) -> bool {
        let trains_weights = task.setup.target().is_none_or(|it| self.methods.of(&it).trains_weights());
        !trains_weights && !task.needs_world() && Policy::default().is_greedy(task)
    }

    /// Spends rollouts only until the plugin is sure of the band.
    async fn search(
        self,
        plugin: &Plugin,
        sampler: &Sampler<'_>,
        task: &Task,
        policy: Policy<'_>,
    ) -> store::Result<(Band, Vec<Option<f64>>)> {
        if self.is_settled_by_one(task) {
            let rewards = sampler.rewards(task, policy, 0..1).await?;
            return Ok((rough_band(&rewards).unwrap_or(Band::Unclear), rewards));
        }
        let mut rewards = Vec::new();
        let mut failed = 0;
        while rewards.len() < MOST_ROLLOUTS && failed < MOST_FAILED && !self.session.is_set_aside(plugin) {
            let numbers = rewards.len()..rewards.len() + self.config.calibrate.rollouts.get();
            let ids = self.environment.series(task, policy, numbers.end).split_off(numbers.start);
            for (id, reward) in ids.iter().zip(sampler.rewards(task, policy, numbers).await?) {
                let has_left = || {
                    Ok::<_, store::StoreError>(
                        self.store.get(id)?.is_some_and(|it: Rollout| it.has_left_the_world()),
                    )
                };
                failed += usize::from(reward.is_none() && !has_left()?);
                rewards.push(reward);
            }
            match self.session.calibrate(plugin, &task.id, &rewards).await.unwrap_or(Band::Unclear) {
                Band::Unclear => {
                    if let Some(band) = rough_band(&rewards).filter(|_| self.precision.is_one_round(task)) {
                        return Ok((band, rewards));
                    }
                }
                // A server or a judge that is down says nothing of the task.
                Band::Retired if failed > 0 => break,
                band => return Ok((band, rewards)),
            }
        }
        Ok((Band::Unclear, rewards))
    }

    async fn measure(
        self,
        plugin: &Plugin,
        sampler: &Sampler<'_>,
        task: &Task,
    ) -> anyhow::Result<Calibration> {
        let policy = self.policy(task);
        let ((band, rewards), obstacle) = match sampler.playable(task, policy).await? {
            Playable::Yes => (self.search(plugin, sampler, task, policy).await?, None),
            Playable::No(obstacle) => ((Band::Unplayable, Vec::new()), Some(obstacle)),
            Playable::NotNow => ((Band::Unclear, Vec::new()), None),
        };
        let grounding = match band {
            Band::Within | Band::TooHard => self.ground(sampler, task, policy, &rewards).await?,
            _ => None,
        };
        let was_too_easy = self.store.get::<Calibration>(&task.id)?.is_some_and(|it| it.in_regression_set);
        Ok(Calibration {
            task: task.id.clone(),
            checkpoint: policy.checkpoint.cloned(),
            at: chrono::Utc::now(),
            worlds: self.environment.worlds_setup(self.session, task)?,
            inputs: self.band_inputs(plugin, task, self.precision)?,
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
        let count = self.hinted_rollouts(task);
        if count == 0 {
            return Ok(None);
        }
        let rewards = sampler.rewards(task, Policy { hinted: true, ..policy }, 0..count).await?;
        let gap = stats::known_mean(&rewards)
            .zip(stats::known_mean(unhinted))
            .map(|(with, without)| with - without);
        Ok(Some(Grounding { rewards, gap }))
    }

    fn policy(self, task: &Task) -> Policy<'a> {
        let temperature = (!self.is_settled_by_one(task)).then_some(self.config.calibrate.temperature);
        Policy { checkpoint: live_checkpoint(self.routing, task), temperature, ..Policy::default() }
    }
}

/// None until some rollout has a score.
fn rough_band(rewards: &[Option<f64>]) -> Option<Band> {
    let passes: Vec<_> = rewards.iter().flatten().map(|reward| *reward >= 0.5).collect();
    match (passes.contains(&true), passes.contains(&false)) {
        (true, true) => Some(Band::Within),
        (true, false) => Some(Band::TooEasy),
        (false, true) => Some(Band::TooHard),
        (false, false) => None,
    }
}
