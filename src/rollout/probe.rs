//! A checkpoint's likeliest first reply to a task, with how sure it is of each token.

use serde_json::Value;

use super::policy::Policy;
use super::sampler::Sampler;
use crate::gate::Probe;
use crate::llm::{Completion, LlmError};
use crate::model::{CheckpointId, Task};
use crate::wire::Protocol;

impl Sampler<'_> {
    pub async fn probe(&self, task: &Task, checkpoint: Option<&CheckpointId>) -> anyhow::Result<Probe> {
        let policy = Policy { checkpoint, temperature: Some(0.0), ..Policy::default() };
        // The other protocols give no log-probabilities.
        let server = self.server(task, policy)?.through_chat();
        let plain = server.written(self.request(task, policy, &server, &[])?);
        let mut asking = plain.clone();
        asking["logprobs"] = true.into();
        let Completion { body, replies, .. } =
            match self.servers.relay(&server, Protocol::Chat, &asking).await {
                Err(error) if error.downcast_ref().is_some_and(LlmError::would_recur) => {
                    self.servers.relay(&server, Protocol::Chat, &plain).await?
                }
                completion => completion?,
            };
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let tokens = body["choices"][0]["logprobs"]["content"].as_array().into_iter().flatten();
        // The ids of tool calls are random.
        let calls = replies[0].tool_calls.iter().map(|call| call.function.clone());
        Ok(Probe {
            text: replies[0].text(),
            calls: calls.collect(),
            logprobs: tokens.filter_map(|token| token["logprob"].as_f64()).collect(),
        })
    }
}
