//! The store and the models, as one live call of a plugin may use them.

use std::sync::{Arc, OnceLock};

use super::bindings::outrigger::plugin::{episodes, llm as contract};
use super::convert::MinedTranscript;
use super::wit::{self, Refusal};
use crate::config::{Config, Model};
use crate::llm::{self, Allowance, Caller, Models, Prompt};
use crate::model::{JUDGE_ROLE, Mined, Split};
use crate::store::{self, Store};

const MOST_SUMMARIES: u32 = 200;

type Result<T> = std::result::Result<T, Refusal>;

pub(super) struct LiveServices {
    pub store: Store,
    pub config: Arc<Config>,
    pub models: Arc<Models>,
    pub plugin: String,
    pub allowance: Allowance,
    /// The models that may answer to the role `judge`, so that a benched one's word counts nowhere.
    pub judges: Vec<String>,
    /// The ids of all that the plugin has been shown.
    pub about: Vec<String>,
    /// The first request that was refused for want of budget, and the first for an outage.
    pub spent: OnceLock<String>,
    pub outage: OnceLock<String>,
    pub store_fault: OnceLock<String>,
}

impl LiveServices {
    pub fn browse(&mut self, before: Option<&str>, limit: u32) -> Result<Vec<episodes::Summary>> {
        self.summaries(before, limit).map_err(|error| self.pass_on(error.into()))
    }

    pub fn episode(&mut self, id: &str) -> Result<Option<wit::MinedEpisode>> {
        let found = self.training_episode(id).map_err(|error| self.pass_on(error.into()))?;
        self.about.extend(found.iter().flat_map(|found| found.episode.transcript.about()));
        Ok(found.as_ref().map(Into::into))
    }

    fn summaries(&self, before: Option<&str>, limit: u32) -> store::Result<Vec<episodes::Summary>> {
        let fits = self.store.fits()?;
        let mut summaries = Vec::new();
        let all = self.store.before::<Mined>(before.unwrap_or("~"));
        let training =
            all.filter(|mined| !mined.as_ref().is_ok_and(|mined| mined.side.split != Split::Train));
        for mined in training.take(limit.min(MOST_SUMMARIES) as usize) {
            let mined = mined?;
            summaries.push(episodes::Summary {
                id: mined.episode.to_string(),
                failure_score: mined.best_score(fits.get(&mined.agent)).unwrap_or(0.5),
                kinds: mined.standing_findings().map(|finding| finding.kind.clone()).collect(),
                agent: mined.agent,
            });
        }
        Ok(summaries)
    }

    fn training_episode(&self, id: &str) -> store::Result<Option<MinedTranscript>> {
        let mined = self.store.get::<Mined>(id)?.filter(|mined| mined.side.split == Split::Train);
        mined.map_or(Ok(None), |mined| MinedTranscript::read(&self.store, &self.config, &mined))
    }

    pub fn describe_models(&self, role: &str) -> Result<Vec<contract::Model>> {
        let describe =
            |(name, model): (String, Model)| contract::Model { name, context_tokens: model.context_tokens };
        Ok(self.with_role(role)?.into_iter().map(describe).collect())
    }

    pub async fn complete(&self, request: &contract::Request) -> Result<String> {
        let contract::Request { role, model, system, prompt, schema, max_tokens, temperature, draw } =
            request.clone();
        let prompt = Prompt { system, prompt, schema, max_tokens, temperature, draw };
        let reply = self.models.complete(&self.caller(), &self.model(&role, model.as_ref())?, &prompt).await;
        reply.map_err(|refusal| self.pass_on(refusal))
    }

    pub async fn embed(&self, role: &str, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let embeddings = self.models.embed(&self.caller(), &self.model(role, None)?, texts).await;
        embeddings.map_err(|refusal| self.pass_on(refusal))
    }

    fn with_role(&self, role: &str) -> Result<Vec<(String, Model)>> {
        let mut models = self.models.with_role(role);
        if role == JUDGE_ROLE {
            if self.judges.is_empty() {
                return Err(Refusal::Unavailable(
                    "no judge has qualified; `outrigger judges` says why".into(),
                ));
            }
            models.retain(|(name, _)| self.judges.contains(name));
        }
        Ok(models)
    }

    fn model(&self, role: &str, wanted: Option<&String>) -> Result<Model> {
        let found =
            self.with_role(role)?.into_iter().find(|(name, _)| wanted.is_none_or(|wanted| name == wanted));
        let table = wanted.map_or("NAME", String::as_str);
        let none = || {
            Refusal::Unavailable(format!("no such model has the role; add {role:?} to models.{table}.roles"))
        };
        found.map(|(_, model)| model).ok_or_else(none)
    }

    fn caller(&self) -> Caller<'_> {
        Caller { plugin: &self.plugin, allowance: self.allowance, about: &self.about }
    }

    fn pass_on(&self, refusal: llm::Refusal) -> Refusal {
        match refusal {
            llm::Refusal::OverBudget(message) => {
                Refusal::OverBudget(self.spent.get_or_init(|| message).clone())
            }
            llm::Refusal::Outage(message) => {
                self.outage.get_or_init(|| message.clone());
                Refusal::Unavailable(message)
            }
            llm::Refusal::Store(message) => {
                Refusal::Unavailable(self.store_fault.get_or_init(|| message).clone())
            }
            llm::Refusal::BadRequest(message) => Refusal::BadRequest(message),
            llm::Refusal::Unavailable(message) => Refusal::Unavailable(message),
        }
    }
}
