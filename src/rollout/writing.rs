//! Single replies of the agent's own model, outside any rollout.

use super::policy::{Policy, seed_from};
use super::sampler::Sampler;
use crate::model::{CheckpointId, Message, Task};

impl Sampler<'_> {
    /// `count` varied replies to `prompt` from the task's base model, with no tools.
    pub async fn write(
        &self,
        task: &Task,
        prompt: &[Message],
        count: usize,
        temperature: f64,
        seed: &str,
    ) -> anyhow::Result<Vec<Message>> {
        let mut asking = Task { opening: prompt.to_vec(), tools: Vec::new(), ..task.clone() };
        asking.setup.drop_tool_parameters();
        // Some models take no other than 1, and their agents set none.
        let temperature = if task.setup.sampling.contains_key("temperature") { temperature } else { 1.0 };
        let policy = Policy { temperature: Some(temperature), ..Policy::default() };
        let server = self.server(&asking, policy)?;
        let mut request = self.request(&asking, policy, &server, &[])?;
        let mut replies = Vec::new();
        while replies.len() < count {
            request["seed"] = seed_from(&(seed, replies.len())).into();
            let given = self.servers.sample(&server, request.clone(), count - replies.len()).await?.replies;
            anyhow::ensure!(!given.is_empty(), "the model's server gave no reply");
            replies.extend(given);
        }
        Ok(replies)
    }

    /// A checkpoint's first reply to a task. It is greedy, unless the agent sets no temperature: some models take none.
    pub async fn likeliest_reply(
        &self,
        task: &Task,
        checkpoint: Option<&CheckpointId>,
    ) -> anyhow::Result<Message> {
        let temperature = task.setup.sampling.contains_key("temperature").then_some(0.0);
        let policy = Policy { checkpoint, temperature, ..Policy::default() };
        let server = self.server(task, policy)?;
        let completion = self.servers.sample(&server, self.request(task, policy, &server, &[])?, 1).await?;
        Ok(completion.replies.into_iter().next().unwrap_or_default())
    }
}
