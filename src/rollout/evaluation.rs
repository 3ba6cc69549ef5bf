//! Runs one or two policies on a set of tasks. Only the rollouts are stored.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::environment::Environment;
use super::forecast::Forecast;
use super::policy::{Endpoint, Policy};
use super::sampler::{Playable, Sampler};
use crate::config::Model;
use crate::model::*;
use crate::stats;

const MOST_ROLLOUTS: usize = 64;

/// The flags of `outrigger eval`, and the body of its route.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct EvalRequest {
    /// `base`, `live`, a checkpoint's id, a name under [models], or MODEL@URL. Give two to compare them [default: live]
    #[arg(value_name = "POLICY", num_args = 0..=2)]
    pub policies: Vec<String>,
    /// Which of the tasks in use [default: held-out]
    #[arg(long)]
    pub set: Option<TaskSet>,
    /// A batch's tasks instead
    #[arg(long, value_name = "ID", conflicts_with = "set")]
    pub batch: Option<String>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Only this slice's
    #[arg(long, value_name = "NAME")]
    pub slice: Option<String>,
    /// A sample of at most this many
    #[arg(long, value_name = "N")]
    #[schema(value_type = Option<usize>, minimum = 1)]
    pub max_tasks: Option<NonZeroUsize>,
    /// For each task and policy, up to 64; 1 at temperature 0 [default: gate.rollouts]
    #[arg(long, value_name = "N")]
    #[schema(value_type = Option<usize>, minimum = 1)]
    pub rollouts: Option<NonZeroUsize>,
    /// From 0 to 2 [default: the agent's own]
    #[arg(long, value_name = "T")]
    pub temperature: Option<f64>,
    /// Another seed draws other rollouts; the same one reuses those that are stored
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// What answers tool calls [default: the agent's sandbox if it has one]
    #[arg(long)]
    pub world: Option<WorldChoice>,
    /// Have this program from the config play the agent
    #[arg(long, value_name = "NAME", conflicts_with = "world")]
    pub program: Option<String>,
    /// Show each task's hint
    #[arg(long)]
    pub hinted: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum TaskSet {
    HeldOut,
    Train,
    /// Training tasks that have been too easy
    Regression,
    All,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum WorldChoice {
    Learnt,
    Sandbox,
}

enum Contender {
    Base,
    Live,
    Checkpoint(Checkpoint),
    Endpoint(Endpoint),
}

/// A request that has been checked.
pub struct Eval<'a> {
    environment: &'a Environment,
    request: EvalRequest,
    contenders: Vec<Contender>,
    routing: Routing,
    tasks: Vec<TaskId>,
}

impl<'a> Eval<'a> {
    pub fn new(
        environment: &'a Environment,
        routing: Routing,
        mut request: EvalRequest,
    ) -> anyhow::Result<Self> {
        if request.policies.is_empty() {
            request.policies.push("live".into());
        }
        ensure!(request.policies.len() <= 2, "name one policy, or two to compare");
        ensure!(
            request.rollouts.is_none_or(|it| it.get() <= MOST_ROLLOUTS),
            "ask for at most {MOST_ROLLOUTS} rollouts"
        );
        ensure!(
            request.temperature.is_none_or(|it| (0.0..=2.0).contains(&it)),
            "give a temperature from 0 to 2"
        );
        if let Some(name) = &request.program {
            let program = environment
                .config
                .programs
                .get(name)
                .with_context(|| format!("the config has no [programs.{name}]"))?;
            request.agent.get_or_insert_with(|| program.agent.clone());
        }
        let contenders = request
            .policies
            .iter()
            .map(|name| contender(environment, name))
            .collect::<anyhow::Result<_>>()?;
        let eval = Self { environment, request, contenders, routing, tasks: Vec::new() };
        Ok(Self { tasks: eval.choose_tasks()?, ..eval })
    }

    pub fn forecast(&self) -> anyhow::Result<Forecast> {
        let mut forecast = Forecast { tasks: self.tasks.len(), ..Forecast::default() };
        for id in &self.tasks {
            let task: Task = self.environment.store.require(id)?;
            for (policy, count) in self.policies(&task) {
                self.environment.forecast(&task, policy, count, count, &mut forecast)?;
            }
        }
        Ok(forecast)
    }

    /// Those that it names and that are not live, which must be loaded while it runs.
    pub fn checkpoints_to_load(&self) -> impl Iterator<Item = &Checkpoint> {
        self.contenders.iter().filter_map(|contender| match contender {
            Contender::Checkpoint(it) if self.routing.get(&it.target) != Some(&it.id) => Some(it),
            _ => None,
        })
    }

    /// No job may run meanwhile.
    pub async fn run(&self, sampler: &Sampler<'_>) -> anyhow::Result<Evaluation> {
        let results = sampler.map(&self.tasks, async |task| self.evaluate(sampler, task).await).await?;
        let mut tasks: Vec<_> = results.into_iter().flatten().collect();
        tasks.sort_by(|a, b| a.task.cmp(&b.task));
        Ok(Evaluation {
            policies: self.request.policies.clone(),
            slices: stats::by_slice(&tasks, self.contenders.len()),
            unplayable: self.tasks.len() - tasks.len(),
            failure: sampler.failure().map(|failure| failure.to_string()),
            tasks,
        })
    }

    /// None if it cannot be played.
    async fn evaluate(&self, sampler: &Sampler<'_>, task: Task) -> anyhow::Result<Option<TaskEvaluation>> {
        let policies: Vec<_> = self.policies(&task).collect();
        let mut rewards = Vec::new();
        let playable = sampler.playable(&task, policies[0].0).await?;
        // One after the other, since two names may mean one policy, with the same rollouts.
        for (policy, count) in &policies {
            rewards.push(match playable {
                Playable::Yes => sampler.rewards(&task, *policy, 0..*count).await?,
                Playable::No(_) => return Ok(None),
                Playable::NotNow => vec![None; *count],
            });
        }
        let rollouts =
            policies.iter().map(|(policy, count)| self.environment.series(&task, *policy, *count)).collect();
        Ok(Some(TaskEvaluation {
            task: task.id,
            source: task.side.split_key,
            slice: task.slice,
            rewards,
            rollouts,
        }))
    }

    /// Each with its number of rollouts.
    fn policies(&self, task: &Task) -> impl Iterator<Item = (Policy<'_>, usize)> {
        let EvalRequest { temperature, seed, hinted, world, ref program, rollouts, .. } = self.request;
        let avoids_sandbox = world == Some(WorldChoice::Learnt);
        let base = Policy {
            temperature,
            seed,
            hinted,
            avoids_sandbox,
            program: program.as_ref(),
            ..Policy::default()
        };
        let count = base.worthwhile(task, rollouts.unwrap_or(self.environment.config.gate.rollouts).get());
        let live = task.setup.target().and_then(|target| self.routing.get(&target));
        let policy = move |contender| match contender {
            &Contender::Base => base,
            Contender::Live => Policy { checkpoint: live, ..base },
            Contender::Checkpoint(checkpoint) => Policy { checkpoint: Some(&checkpoint.id), ..base },
            Contender::Endpoint(endpoint) => Policy { endpoint: Some(endpoint), ..base },
        };
        self.contenders.iter().map(move |contender| (policy(contender), count))
    }

    fn choose_tasks(&self) -> anyhow::Result<Vec<TaskId>> {
        let Environment { store, config, .. } = self.environment;
        let request = &self.request;
        let (ids, set) = match &request.batch {
            Some(batch) => (store.require::<Batch>(batch)?.tasks, TaskSet::All),
            None => (store.current_task_ids()?, request.set.unwrap_or(TaskSet::HeldOut)),
        };
        let mut chosen = BTreeSet::new();
        for id in ids {
            let task: Task = store.require(&id)?;
            let is_in_set = match set {
                TaskSet::HeldOut => task.side.split == Split::HeldOut,
                TaskSet::Train => task.side.split == Split::Train,
                TaskSet::Regression => store.get::<Calibration>(&id)?.is_some_and(|it| it.in_regression_set),
                TaskSet::All => true,
            };
            let agent = &task.setup.agent;
            if is_in_set
                && request.agent.as_ref().is_none_or(|wanted| wanted == agent)
                && request.slice.as_ref().is_none_or(|wanted| *wanted == task.slice)
                && self.contenders.iter().all(|contender| contender.can_try(&task))
            {
                let lacks_sandbox =
                    request.world == Some(WorldChoice::Sandbox) && config.sandbox_of(agent).is_none();
                ensure!(!lacks_sandbox, "agent {agent} has no sandbox; add [sandboxes.NAME] to the config");
                chosen.insert(id);
            }
        }
        ensure!(
            !chosen.is_empty(),
            "no task fits; `outrigger tasks` lists them. A checkpoint takes only its own agent's and model's, \
             and a task that was imported with no `model` needs MODEL@URL"
        );
        // Ids are digests, so the first are a fair sample.
        Ok(chosen.into_iter().take(request.max_tasks.map_or(usize::MAX, NonZeroUsize::get)).collect())
    }
}

impl Contender {
    fn can_try(&self, task: &Task) -> bool {
        match self {
            Self::Base | Self::Live => task.setup.model.is_some(),
            Self::Checkpoint(checkpoint) => task.setup.target().as_ref() == Some(&checkpoint.target),
            Self::Endpoint(_) => true,
        }
    }
}

fn contender(Environment { store, config, .. }: &Environment, name: &str) -> anyhow::Result<Contender> {
    Ok(match (name, config.models.get(name), name.rfind("@http")) {
        ("base", ..) => Contender::Base,
        ("live", ..) => Contender::Live,
        (_, Some(model), _) => Contender::Endpoint(Endpoint(model.clone())),
        (_, None, Some(at)) => {
            let url = name[at + 1..].parse().map_err(anyhow::Error::msg)?;
            Contender::Endpoint(Endpoint(Model::at(url, name[..at].into())))
        }
        _ => match store.get(name)? {
            Some(checkpoint) => Contender::Checkpoint(checkpoint),
            None => bail!(
                "{name:?} is no policy; give base, live, a checkpoint's id, a name under [models], or MODEL@URL"
            ),
        },
    })
}
