//! Runs rollouts with replies from a model server.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::environment::{Environment, RolloutError};
use super::policy::{Endpoint, Policy};
use crate::llm::{Completion, ModelServer, ModelServers, Refusal, chat_request};
use crate::model::{Effort, Message, Rollout, Task, TaskId};
use crate::plugin::Session;
use crate::store::StoreError;
use crate::telemetry::Progress;
use crate::wire::{Dialogue, Protocol};

pub enum Playable {
    Yes,
    /// Its reference does not pass in its world, for this reason.
    No(String),
    /// Its world is missing or is failing, as the sampler's `failure` says.
    NotNow,
}

/// The first failure of a server, a world or the budget. The reason may quote the task.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{reason}, on {task}")]
pub struct SamplingFailure {
    pub task: TaskId,
    pub reason: String,
}

/// The rollouts of one run.
pub struct Sampler<'a> {
    pub(super) environment: &'a Environment,
    session: &'a Session<'a>,
    pub(super) servers: &'a ModelServers<'a>,
    progress: &'a Progress,
    pub(super) programs: tokio::sync::Semaphore,
    first_failure: OnceLock<SamplingFailure>,
    is_over_budget: AtomicBool,
}

impl<'a> Sampler<'a> {
    pub fn new(
        environment: &'a Environment,
        session: &'a Session<'a>,
        servers: &'a ModelServers<'a>,
        progress: &'a Progress,
    ) -> Self {
        let at_once = environment.config.rollouts.concurrency.get().min(tokio::sync::Semaphore::MAX_PERMITS);
        let programs = tokio::sync::Semaphore::new(at_once);
        Self {
            environment,
            session,
            servers,
            progress,
            programs,
            first_failure: OnceLock::new(),
            is_over_budget: false.into(),
        }
    }

    /// Does `work` on each task, several at a time, and gives the results in no set order.
    pub async fn map<T>(
        &self,
        tasks: &[TaskId],
        work: impl AsyncFn(Task) -> anyhow::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        self.progress.start(tasks.len());
        let one = async |id| {
            let result = work(self.environment.store.require(id)?).await;
            self.progress.advance();
            result
        };
        stream::iter(tasks)
            .map(one)
            .buffer_unordered(self.environment.config.rollouts.concurrency.get())
            .try_collect()
            .await
    }

    pub async fn playable(&self, task: &Task, policy: Policy<'_>) -> Result<Playable, StoreError> {
        if policy.program.is_some() {
            return Ok(Playable::Yes);
        }
        let conditions = self.environment.conditions(task, policy, "");
        let obstacle = self.environment.obstacle(self.session, task, conditions).await;
        let obstacle = self.noting(task, obstacle.map_err(Into::into))?;
        Ok(obstacle.map_or(Playable::NotNow, |obstacle| obstacle.map_or(Playable::Yes, Playable::No)))
    }

    /// The rewards of the policy's rollouts with these numbers. Replies that an earlier run drew are not
    /// drawn again, so a job resumes, and a gate cannot be rerun until it is lucky.
    pub async fn rewards(
        &self,
        task: &Task,
        policy: Policy<'_>,
        numbers: Range<usize>,
    ) -> Result<Vec<Option<f64>>, StoreError> {
        let ids = self.environment.series(task, policy, numbers.end).split_off(numbers.start);
        if policy.program.is_none() {
            self.noting(task, self.begin(task, policy, &ids).await)?;
        }
        let reward = async |id| Ok(self.noting(task, self.finish(task, policy, id).await)?.flatten());
        try_join_all(ids.iter().map(reward)).await
    }

    /// Why some rewards are unknown, if a server, a world or the budget is the cause.
    pub fn failure(&self) -> Option<SamplingFailure> {
        self.first_failure.get().cloned()
    }

    /// Whether the budget has kept some request from being sent.
    pub fn is_over_budget(&self) -> bool {
        self.is_over_budget.load(Ordering::Relaxed)
    }

    /// The first replies of all the rollouts come from one request, where the server allows it.
    async fn begin(&self, task: &Task, policy: Policy<'_>, ids: &[String]) -> anyhow::Result<()> {
        let environment = self.environment;
        let mut waiting = Vec::new();
        for id in ids {
            if environment.store.get::<Rollout>(id)?.is_none() {
                waiting.push(Rollout::new(
                    id.clone(),
                    task.id.clone(),
                    environment.conditions(task, policy, id),
                ));
            }
        }
        if let [rollout] = &waiting[..]
            && let Some((reply, effort)) = self.known_reply(task, policy)?
        {
            return Ok(environment.save(&Rollout { unanswered: Some(reply), effort, ..rollout.clone() })?);
        }
        while let Some(first) = waiting.first() {
            let Completion { replies, effort, .. } = self.replies(task, policy, first, waiting.len()).await?;
            for (rollout, reply) in waiting.drain(..replies.len().min(waiting.len())).zip(replies) {
                environment.save(&Rollout { unanswered: Some(reply), effort, ..rollout })?;
            }
        }
        Ok(())
    }

    /// A checkpoint of examples often sends a greedy request that was sent before: by what is beneath it, if the
    /// task gets no examples, or by the search for its form. A second reply could differ only by the server's noise.
    fn known_reply(&self, task: &Task, policy: Policy) -> anyhow::Result<Option<(Message, Effort)>> {
        let Some(id) = policy.checkpoint.filter(|_| policy.is_greedy(task) && !task.needs_world()) else {
            return Ok(None);
        };
        let Some(set) = self.environment.example_set(id)? else { return Ok(None) };
        let server = self.server(task, policy)?;
        let request = self.request(task, policy, &server, &[])?;
        let beneath = Policy { checkpoint: set.beneath(), ..policy };
        let plain = self.request(task, beneath, &server, &[])?.to_string();
        let Some(dialogue) = Dialogue::read(Protocol::Chat, plain.as_bytes()) else { return Ok(None) };
        let addition = self.environment.picked(id, &set, Some(&task.id), &dialogue)?;
        let twin = Policy { addition: addition.as_ref(), ..beneath };
        if self.request(task, twin, &server, &[])? != request {
            return Ok(None);
        }
        let known = self.environment.stored_rollouts(task, twin, 1)?.pop();
        Ok(known.and_then(|it| Some((it.transcript.into_iter().next().or(it.unanswered)?, it.effort))))
    }

    async fn finish(&self, task: &Task, policy: Policy<'_>, id: &String) -> anyhow::Result<Option<f64>> {
        let environment = self.environment;
        let mut rollout = match (environment.store.get::<Rollout>(id)?, policy.program) {
            (Some(rollout), Some(_)) => rollout,
            (Some(rollout), None) => environment.bring_up_to_date(self.session, task, rollout).await?,
            (None, Some(program)) => self.run_program(program, task, policy, id).await?,
            (None, None) => return Ok(None),
        };
        while rollout.ending.is_none() {
            let reply = match rollout.unanswered.take() {
                Some(reply) => reply,
                None => {
                    let Completion { mut replies, effort, .. } =
                        self.replies(task, policy, &rollout, 1).await?;
                    let reply = replies.swap_remove(0);
                    rollout.effort += effort;
                    environment.save(&Rollout { unanswered: Some(reply.clone()), ..rollout.clone() })?;
                    reply
                }
            };
            environment.step(self.session, id, rollout.turns().count(), reply).await?;
            rollout = environment.store.require(id)?;
        }
        Ok(environment.score(self.session, id).await?.reward())
    }

    /// At least one, and up to `count`, for the rollout's next turn.
    async fn replies(
        &self,
        task: &Task,
        policy: Policy<'_>,
        rollout: &Rollout,
        count: usize,
    ) -> anyhow::Result<Completion> {
        let server = self.server(task, policy)?;
        let mut request = self.request(task, policy, &server, &rollout.transcript)?;
        request["seed"] = (rollout.conditions.seed + rollout.turns().count() as u64).into();
        self.servers.sample(&server, request, count).await
    }

    pub(super) fn request(
        &self,
        task: &Task,
        policy: Policy,
        server: &ModelServer,
        so_far: &[Message],
    ) -> anyhow::Result<Value> {
        let opening = self.environment.opening(task, policy.hinted);
        let mut request =
            chat_request(opening.sampling, opening.messages.iter().chain(so_far), opening.tools);
        let base = task.setup.model.as_deref().unwrap_or_default();
        self.environment.address(policy, Some(&task.id), base, server, Protocol::Chat, &mut request)?;
        if let Some(temperature) = policy.temperature {
            request["temperature"] = temperature.into();
        }
        Ok(request)
    }

    pub(super) fn server(&self, task: &Task, policy: Policy) -> anyhow::Result<ModelServer> {
        match (policy.endpoint, task.setup.target()) {
            (Some(Endpoint(model)), _) => self.servers.endpoint(model),
            (None, Some(target)) => self.servers.for_sampling(&target),
            (None, None) => self.servers.for_rollouts(task.setup.upstream.as_deref()),
        }
    }

    /// Only a failure of the store ends a run. Any other leaves a reward unknown.
    pub fn noting<T>(&self, task: &Task, result: anyhow::Result<T>) -> Result<Option<T>, StoreError> {
        let error = match result.map_err(anyhow::Error::downcast::<StoreError>) {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error.map_or_else(Ok, Err)?,
        };
        self.is_over_budget
            .fetch_or(matches!(error.downcast_ref(), Some(Refusal::OverBudget(_))), Ordering::Relaxed);
        match error.downcast::<RolloutError>().map_err(|other| format!("{other:#}")) {
            Ok(RolloutError::Store(error)) => return Err(error),
            Ok(RolloutError::Conflict(why) | RolloutError::Unavailable(why)) | Err(why) => {
                self.first_failure.get_or_init(|| SamplingFailure { task: task.id.clone(), reason: why })
            }
        };
        Ok(None)
    }
}
