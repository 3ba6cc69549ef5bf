//! What a prompt's optimiser needs: rollouts under a rewrite, and a model to reflect on them. Both go
//! through the sidecar, which holds the keys and the budget.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::borrowed_words::borrowed_words;
use crate::config::Config;
use crate::llm::ModelServers;
use crate::model::*;
use crate::plugin::Session;
use crate::rollout::{Environment, Playable, Policy, Sampler};
use crate::store::{self, Store};
use crate::telemetry::Progress;

const MOST_TASKS: usize = 64;
const MOST_RULES: usize = 50;
const MOST_RULE_CHARS: usize = 500;
/// How much longer than its template a prompt may be.
const MOST_ADDED_BYTES: usize = 32 << 10;

#[derive(Serialize, ToSchema)]
pub struct Attempt {
    pub task: TaskId,
    pub reward: Option<f64>,
    pub transcript: Vec<Message>,
    pub scores: Vec<Score>,
}

#[derive(Serialize, ToSchema)]
pub struct Attempts {
    /// One for each task, in order.
    pub rollouts: Vec<Attempt>,
    /// Why some have no reward, if a server, a world or the budget is the cause.
    pub failure: Option<String>,
}

/// The batch's seed, with a new text for each passage, or other rules, or both.
pub fn rewrite(
    store: &Store,
    batch: &Batch,
    texts: Option<Vec<String>>,
    rules: Option<Vec<PlaybookRule>>,
) -> anyhow::Result<Prompt> {
    let Method::Prompt { seed } = &batch.method else {
        bail!("{} is for training weights; upload an adapter", batch.id)
    };
    let mut prompt = seed.clone();
    if let Some(texts) = texts {
        let count = seed.passages.len();
        ensure!(texts.len() == count, "give a text for each of the template's {count} passages");
        prompt.passages.iter_mut().zip(texts).for_each(|(passage, text)| passage.new = text);
    }
    if let Some(rules) = rules {
        check_rules(&rules, batch, seed)?;
        prompt.rules = rules;
    }
    let [old, new] = prompt.texts();
    ensure!(
        new.len() <= old.len() + MOST_ADDED_BYTES,
        "it adds over {} KiB; shorten it",
        MOST_ADDED_BYTES >> 10
    );
    let tasks = batch
        .tasks_and_rehearsal()
        .filter_map(|id| store.get(id).transpose())
        .collect::<store::Result<Vec<Task>>>()?;
    match borrowed_words(&prompt, seed, &tasks) {
        Some(words) => {
            bail!("{words:?} may come from a user, and all users would see that; put it in general words")
        }
        None => Ok(prompt),
    }
}

fn check_rules(rules: &[PlaybookRule], batch: &Batch, seed: &Prompt) -> anyhow::Result<()> {
    ensure!(rules.len() <= MOST_RULES, "a playbook may have {MOST_RULES} rules; retire one first");
    let earlier_lessons = seed.rules.iter().flat_map(|rule| &rule.lessons);
    let known = BTreeSet::from_iter(batch.tasks_and_rehearsal().chain(earlier_lessons));
    for (number, PlaybookRule { text, lessons, .. }) in (1..).zip(rules) {
        let is_a_line = !text.trim().is_empty() && !text.contains(char::is_control);
        ensure!(
            is_a_line && text.chars().count() <= MOST_RULE_CHARS,
            "rule {number} must be one line of up to {MOST_RULE_CHARS} characters"
        );
        if let Some(unknown) = lessons.iter().find(|task| !known.contains(task)) {
            bail!("rule {number} names {unknown} as a lesson; name only tasks of {}", batch.id)
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct PromptTools<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub servers: &'a ModelServers<'a>,
}

impl PromptTools<'_> {
    /// One rollout of each task, sampled as the agent samples. Those that are stored are not drawn again.
    pub async fn try_prompt(
        self,
        batch: &Batch,
        prompt: &Prompt,
        tasks: &[TaskId],
    ) -> anyhow::Result<Attempts> {
        let is_own = |task| batch.tasks_and_rehearsal().any(|own| own == task);
        let are_own = tasks.len() <= MOST_TASKS && tasks.iter().all(is_own);
        ensure!(are_own, "name up to {MOST_TASKS} tasks of {}", batch.id);
        let progress = Progress::default();
        let sampler = Sampler::new(self.environment, self.session, self.servers, &progress);
        let policy = Policy { prompt: Some(prompt).filter(|it| !it.changes_nothing()), ..Policy::default() };
        let play = async |task: Task| {
            if matches!(sampler.playable(&task, policy).await?, Playable::Yes) {
                sampler.rewards(&task, policy, 0..1).await?;
            }
            Ok(())
        };
        sampler.map(&Vec::from_iter(BTreeSet::from_iter(tasks.iter().cloned())), play).await?;
        let attempt = |id: &TaskId| {
            let series = self.environment.series(&self.store.require(id)?, policy, 1);
            let rollout = self.store.get(&series[0])?.unwrap_or_else(|| Rollout::written(id, &[]));
            anyhow::Ok(Attempt {
                task: id.clone(),
                reward: rollout.reward(),
                transcript: rollout.transcript,
                scores: rollout.scores,
            })
        };
        Ok(Attempts {
            rollouts: tasks.iter().map(attempt).collect::<Result<_, _>>()?,
            failure: sampler.failure().map(|failure| failure.to_string()),
        })
    }

    /// By `train.reflector`, or else by the agent's own model. The same text and seed get the same answer.
    pub async fn reflect(self, batch: &Batch, text: String, seed: u32) -> anyhow::Result<String> {
        let Self { servers, config, .. } = self;
        let (server, model) = match config.train.reflector.as_ref().and_then(|name| config.models.get(name)) {
            Some(own) => (servers.endpoint(own)?, &own.model),
            None => (servers.for_sampling(&batch.target)?, &batch.target.model),
        };
        let request = json!({"model": model, "messages": [Message::user(text)]});
        let key = digest(&(&batch.id, &server.upstream, &request, seed));
        if let Some(Cached { reply, .. }) = self.store.get(&key)? {
            return Ok(reply);
        }
        let reply = servers.sample(&server, request, 1).await?.replies[0].text();
        // The batch may have been withdrawn meanwhile, with a user who was forgotten.
        let tasks = self.store.require::<Batch>(&batch.id)?.tasks;
        let about = tasks.iter().map(ToString::to_string).chain([WORLDS_ANSWERS.into()]).collect();
        self.store.put(&Cached { key, reply: reply.clone(), about, at: chrono::Utc::now() })?;
        Ok(reply)
    }
}
