//! Runs rollouts with replies from a model server.

use std::sync::OnceLock;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::{EnvError, Environment};
use crate::config::{Prices, Upstream};
use crate::llm::{ModelServer, ModelServers};
use crate::model::{CheckpointId, Conditions, Message, Rollout, RolloutEnding, Task, TaskId, digest, lot};
use crate::plugin::Session;
use crate::store::StoreError;
use crate::telemetry::Progress;

/// Who answers, and how. The default is the task's base model, sampled as its agent samples.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Policy<'a> {
    pub checkpoint: Option<&'a CheckpointId>,
    /// Another model, in the place of the agent's.
    pub endpoint: Option<&'a Endpoint>,
    pub temperature: Option<f64>,
    /// Another seed gives other rollouts.
    pub seed: u32,
    pub hinted: bool,
    /// Whether the learnt worlds answer even if the agent has a sandbox.
    pub avoids_sandbox: bool,
    /// The name of the operator's program that plays the agent.
    pub program: Option<&'a String>,
}

#[derive(Serialize)]
pub struct Endpoint {
    pub url: Upstream,
    pub model: String,
    #[serde(skip)]
    pub api_key_env: Option<String>,
    #[serde(skip)]
    pub prices: Prices,
}

impl Policy<'_> {
    pub(super) fn model(self, task: &Task) -> Value {
        let checkpoint = self.checkpoint.map(ToString::to_string);
        json!(self.endpoint.map(|it| &it.model).or(checkpoint.as_ref()).or(task.setup.model.as_ref()))
    }

    /// A policy that is greedy gives the same rollout each time.
    pub fn worthwhile(self, task: &Task, count: usize) -> usize {
        let temperature = self.temperature.or_else(|| task.setup.sampling.get("temperature")?.as_f64());
        if temperature == Some(0.0) { 1 } else { count }
    }
}

impl Environment {
    /// The ids of the policy's first `count` rollouts on the task.
    pub fn series(&self, task: &Task, policy: Policy, count: usize) -> Vec<String> {
        let sandbox = self.conditions(task, policy, "").sandbox.map(|name| &self.config.sandboxes[&name].url);
        let program = policy.program.and_then(|name| self.config.programs.get(name));
        let policy = Policy { avoids_sandbox: false, ..policy };
        let series = digest(&(&task.id, policy, sandbox, program.map(|program| &program.command)));
        (0..count).map(|index| format!("rollout-{series}-{index}")).collect()
    }

    pub fn conditions(&self, task: &Task, policy: Policy, rollout: &str) -> Conditions {
        let uses_sandbox = !policy.avoids_sandbox && policy.program.is_none();
        Conditions {
            checkpoint: policy.checkpoint.cloned(),
            // Some servers take only 31 bits.
            seed: (lot(&rollout) * f64::from(1 << 30)) as u64,
            hinted: policy.hinted,
            sandbox: self.usual_conditions(task).sandbox.filter(|_| uses_sandbox),
            program: policy.program.cloned(),
        }
    }
}

/// The rollouts of one run.
pub struct Sampler<'a> {
    pub(super) environment: &'a Environment,
    session: &'a Session<'a>,
    pub(super) servers: &'a ModelServers<'a>,
    progress: &'a Progress,
    pub(super) programs: tokio::sync::Semaphore,
    first_failure: OnceLock<String>,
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
        Self { environment, session, servers, progress, programs, first_failure: OnceLock::new() }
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

    /// Why the task cannot be played, if it cannot. A world that fails to answer is no such reason.
    pub async fn obstacle(&self, task: &Task, policy: Policy<'_>) -> Result<Option<String>, StoreError> {
        if policy.program.is_some() {
            return Ok(None);
        }
        let conditions = self.environment.conditions(task, policy, "");
        let obstacle = self.environment.obstacle(self.session, task, conditions).await;
        Ok(self.noting(task, obstacle.map_err(Into::into))?.flatten())
    }

    /// The rewards of the policy's first `count` rollouts on the task. Replies that an earlier run drew
    /// are not drawn again, so a job resumes, and a gate cannot be rerun until it is lucky.
    pub async fn rewards(
        &self,
        task: &Task,
        policy: Policy<'_>,
        count: usize,
    ) -> Result<Vec<Option<f64>>, StoreError> {
        let ids = self.environment.series(task, policy, count);
        if policy.program.is_none() {
            self.noting(task, self.begin(task, policy, &ids).await)?;
        }
        let reward = async |id| Ok(self.noting(task, self.finish(task, policy, id).await)?.flatten());
        try_join_all(ids.iter().map(reward)).await
    }

    /// Why some rewards are unknown, if a server, a world or the budget is the cause.
    pub fn failure(&self) -> Option<&str> {
        self.first_failure.get().map(String::as_str)
    }

    /// The first replies of all the rollouts come from one request, where the server allows it.
    async fn begin(&self, task: &Task, policy: Policy<'_>, ids: &[String]) -> anyhow::Result<()> {
        let (environment, mut waiting) = (self.environment, Vec::new());
        for id in ids {
            waiting.extend(
                environment.store.get::<Rollout>(id)?.is_none_or(|it| it.transcript.is_empty()).then_some(id),
            );
        }
        while let Some(first) = waiting.first() {
            let rollout =
                Rollout::new(first.to_string(), task.id.clone(), environment.conditions(task, policy, first));
            let replies = self.replies(task, policy, &rollout, waiting.len()).await?;
            for (id, reply) in waiting.drain(..replies.len().min(waiting.len())).zip(replies) {
                environment.reset(id, task, environment.conditions(task, policy, id))?;
                environment.step(self.session, id, 0, reply).await?;
            }
        }
        Ok(())
    }

    async fn finish(&self, task: &Task, policy: Policy<'_>, id: &String) -> anyhow::Result<Option<f64>> {
        let environment = self.environment;
        let mut rollout = match (environment.store.get::<Rollout>(id)?, policy.program) {
            (Some(rollout), _) if !rollout.transcript.is_empty() => rollout,
            (_, Some(program)) => self.run_program(program, task, policy, id).await?,
            (_, None) => return Ok(None),
        };
        // A world that was fitted since may know what the last one did not.
        if let (Some(RolloutEnding::LeftTheWorld { .. }), None) =
            (&rollout.ending, &rollout.conditions.sandbox)
            && let Some(unanswered) = rollout.transcript.pop()
        {
            environment.advance(self.session, task, &mut rollout, unanswered).await?;
            environment.save(&rollout)?;
        }
        while rollout.ending.is_none() {
            let reply = self.replies(task, policy, &rollout, 1).await?.swap_remove(0);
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
    ) -> anyhow::Result<Vec<Message>> {
        let opening = self.environment.opening(task, policy.hinted);
        let mut request = Value::Object(opening.sampling);
        request["model"] = policy.model(task);
        request["messages"] = opening.messages.iter().chain(&rollout.transcript).map(in_chat_form).collect();
        request["seed"] = (rollout.conditions.seed + rollout.turns().count() as u64).into();
        if !opening.tools.is_empty() {
            request["tools"] = opening.tools.into();
        }
        if let Some(temperature) = policy.temperature {
            request["temperature"] = temperature.into();
        }
        self.servers.sample(&self.server(task, policy)?, request, count).await
    }

    pub(super) fn server(&self, task: &Task, policy: Policy) -> anyhow::Result<ModelServer> {
        match policy.endpoint {
            Some(Endpoint { url, api_key_env, prices, .. }) => {
                self.servers.endpoint(url, api_key_env.as_ref(), *prices)
            }
            None => self.servers.for_rollouts(task.setup.upstream.as_deref()),
        }
    }

    /// Only a failure of the store ends a run. Any other leaves a reward unknown.
    fn noting<T>(&self, task: &Task, result: anyhow::Result<T>) -> Result<Option<T>, StoreError> {
        let error = match result.map_err(anyhow::Error::downcast::<StoreError>) {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error.map_or_else(Ok, Err)?,
        };
        match error.downcast::<EnvError>().map_err(|other| format!("{other:#}")) {
            Ok(EnvError::Store(error)) => return Err(error),
            Ok(EnvError::Conflict(why) | EnvError::Unavailable(why)) | Err(why) => {
                self.first_failure.get_or_init(|| format!("{why}, on {}", task.id))
            }
        };
        Ok(None)
    }
}

/// Chat completions have no mark for an error, and strict servers refuse a field that they do not know.
fn in_chat_form(message: &Message) -> Value {
    let mut message = message.clone();
    message.other_fields.remove("is_error");
    json!(message)
}
