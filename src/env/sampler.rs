//! Runs rollouts with replies from the model server.

use std::sync::OnceLock;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{EnvError, Environment, Opening};
use crate::llm::ModelServers;
use crate::model::{CheckpointId, Rollout, Task, TaskId, digest};
use crate::plugin::Session;
use crate::telemetry::Progress;

/// Who answers, and how.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Policy<'a> {
    /// None for the task's base model.
    pub checkpoint: Option<&'a CheckpointId>,
    /// None to sample as the agent does.
    pub temperature: Option<f64>,
}

/// The rollouts of one run.
pub struct Sampler<'a> {
    environment: &'a Environment,
    session: &'a Session<'a>,
    servers: &'a ModelServers<'a>,
    progress: &'a Progress,
    first_failure: OnceLock<String>,
}

impl<'a> Sampler<'a> {
    pub fn new(
        environment: &'a Environment,
        session: &'a Session<'a>,
        servers: &'a ModelServers<'a>,
        progress: &'a Progress,
    ) -> Self {
        Self { environment, session, servers, progress, first_failure: OnceLock::new() }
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

    /// The rewards of the policy's first `count` rollouts on the task. Those that an earlier run made
    /// are not sampled again, so a job resumes, and a gate cannot be rerun until it is lucky.
    pub async fn rewards(
        &self,
        task: &Task,
        policy: Policy<'_>,
        count: usize,
    ) -> Result<Vec<Option<f64>>, EnvError> {
        let environment = self.environment;
        let series = digest(&(&task.id, policy));
        let (mut rewards, mut waiting) = (Vec::new(), Vec::new());
        for id in (0..count).map(|index| format!("rollout-{series}-{index}")) {
            match environment.store.get::<Rollout>(&id)? {
                Some(rollout) if !rollout.transcript.is_empty() => {
                    rewards.push(environment.score(self.session, &id).await?.reward())
                }
                _ => waiting.push(id),
            }
        }
        while let Some(first) = waiting.first() {
            let request =
                chat_request(environment.reset(first, &task.id, policy.checkpoint.cloned())?, task, policy);
            let sample = async {
                let _turn = self.servers.courtesy.yield_to_live_calls().await;
                anyhow::Ok(
                    self.servers.get(task.setup.upstream.as_deref())?.sample(request, waiting.len()).await?,
                )
            };
            let replies = match sample.await {
                Ok(replies) => replies,
                Err(error) => {
                    self.first_failure.get_or_init(|| format!("{error:#}, on {}", task.id));
                    break;
                }
            };
            for (id, reply) in waiting.drain(..replies.len().min(waiting.len())).zip(replies) {
                environment.reset(&id, &task.id, policy.checkpoint.cloned())?;
                environment.step(&id, 0, reply)?;
                rewards.push(environment.score(self.session, &id).await?.reward());
            }
        }
        rewards.resize(count, None);
        Ok(rewards)
    }

    /// Why some rewards are unknown, if the model server is the cause.
    pub fn failure(&self) -> Option<&str> {
        self.first_failure.get().map(String::as_str)
    }
}

fn chat_request(opening: Opening, task: &Task, policy: Policy) -> Value {
    let mut request = Value::Object(opening.sampling);
    request["model"] = policy.checkpoint.map_or(json!(task.setup.model), |checkpoint| json!(checkpoint));
    request["messages"] = json!(opening.messages);
    if !opening.tools.is_empty() {
        request["tools"] = opening.tools.into();
    }
    if let Some(temperature) = policy.temperature {
        request["temperature"] = temperature.into();
    }
    request
}
