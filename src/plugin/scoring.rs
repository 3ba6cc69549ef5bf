//! Which plugin scores a criterion, and which models may judge for it.

use super::bindings::exports::outrigger::plugin::score;
use super::convert::{EpisodeInput, clip};
use super::session::CallTopic;
use super::{Plugin, Session, functions};
use crate::config::Model;
use crate::llm::Models;
use crate::model::{Criterion, Export, JUDGE_ROLE, Judge, Message, Score, digest};
use crate::store;

#[derive(Clone)]
pub struct Subject {
    pub episode: EpisodeInput,
    pub reference: Option<Message>,
    /// The world's, at the end.
    pub state: Option<String>,
}

impl From<EpisodeInput> for Subject {
    fn from(episode: EpisodeInput) -> Self {
        Self { episode, reference: None, state: None }
    }
}

/// A model with the role `judge`.
#[derive(Clone, serde::Serialize)]
pub struct JudgeModel {
    pub name: String,
    /// A digest of the model, and of the plugins that prompt it.
    pub setup: String,
}

impl Session<'_> {
    /// The cheapest first.
    pub fn judges(&self) -> Vec<JudgeModel> {
        let scorers = self.all_with(Export::Score).into_iter();
        let prompters = scorers.filter(|plugin| plugin.capabilities.roles.contains(JUDGE_ROLE));
        let prompters: Vec<_> = prompters.map(|plugin| &plugin.setup).collect();
        let price =
            |model: &Model| model.input_price.iter().chain(&model.output_price).map(|it| it.0).sum::<f64>();
        let mut models = self.plugins.models.with_role(JUDGE_ROLE);
        models.sort_by(|(_, a), (_, b)| price(a).total_cmp(&price(b)));
        let judge_model = |(name, model): (String, Model)| JudgeModel {
            name,
            setup: digest(&(model.identity(), model.context_tokens, &prompters)),
        };
        models.into_iter().map(judge_model).collect()
    }

    pub fn models(&self) -> &Models {
        &self.plugins.models
    }

    pub fn qualified_judges(&self) -> store::Result<Vec<JudgeModel>> {
        let mut qualified = Vec::new();
        for judge_model in self.judges() {
            let judge = self.plugins.store.get::<Judge>(&judge_model.name)?;
            if judge.is_some_and(|judge| judge.qualified && judge.setup == judge_model.setup) {
                qualified.push(judge_model);
            }
        }
        Ok(qualified)
    }

    /// A digest of the plugin, its config and the models that it may ask.
    pub fn setup_with_models(&self, plugin: &Plugin) -> String {
        let roles = plugin.capabilities.roles.iter();
        let models =
            roles.flat_map(|role| self.plugins.models.with_role(role).into_iter().map(move |it| (role, it)));
        let allowed = models.filter(|(role, (name, _))| *role != JUDGE_ROLE || self.qualified.contains(name));
        digest(&(
            &plugin.setup,
            allowed.map(|(role, (_, model))| (role, model.identity())).collect::<Vec<_>>(),
        ))
    }

    /// A digest of this build, the config, the plugins in service and the qualified judges. What a job has done
    /// under one setup, it looks at again under another.
    pub fn setup(&self) -> store::Result<String> {
        let plugin = |it: &Plugin| (self.setup_with_models(it), self.is_set_aside(it), it.fault.is_some());
        let plugins: Vec<_> = self.catalog.iter().map(plugin).collect();
        Ok(digest(&(self.config_setup(), plugins, self.qualified_judges()?)))
    }

    /// The same, of this build and the config alone.
    pub fn config_setup(&self) -> String {
        digest(&(env!("CARGO_PKG_VERSION"), format!("{:?}", self.plugins.config)))
    }

    /// A digest of all that decides what an agent's rollouts are paid, besides a task and its rubric.
    pub fn reward_setup(&self, agent: &str) -> store::Result<String> {
        let config = &self.plugins.config;
        Ok(digest(&(self.scorers_setup(), self.qualified_judges()?, config.rules_of(agent), &config.tools)))
    }

    /// The one that scores, where a single judge is enough.
    pub fn cheapest_judge(&self) -> store::Result<Option<JudgeModel>> {
        Ok(self.qualified_judges()?.into_iter().next())
    }

    pub fn has_models(&self, plugin: &Plugin) -> bool {
        plugin.capabilities.roles.iter().any(|role| !self.plugins.models.with_role(role).is_empty())
    }

    /// Whether no plugin has a model to wait for.
    pub fn only_computes(&self) -> bool {
        !self.catalog.iter().any(|plugin| self.has_models(plugin))
    }

    /// A digest of the plugins that `score` would ask.
    pub fn scorers_setup(&self) -> String {
        digest(&self.scorers().map(|plugin| &plugin.setup).collect::<Vec<_>>())
    }

    /// A scorer that fails leaves the score unknown, with the failure as its reason.
    pub async fn score(&self, subject: &Subject, criterion: &Criterion, judge: Option<&JudgeModel>) -> Score {
        self.ask(std::slice::from_ref(subject), criterion, judge, false).await.remove(0)
    }

    /// Scores each of at least one subject against the others.
    pub async fn compare(&self, subjects: &[Subject], judge: &JudgeModel) -> Vec<Score> {
        self.ask(subjects, &Criterion::NoWrongStep, Some(judge), true).await
    }

    /// For a criterion that needs no judge, and holds each of at least one subject against the others.
    pub async fn score_together(&self, subjects: &[Subject], criterion: &Criterion) -> Vec<Score> {
        self.ask(subjects, criterion, None, false).await
    }

    fn scorers(&self) -> impl Iterator<Item = &Plugin> {
        self.all_with(Export::Score).into_iter().rev().filter(|plugin| !self.is_set_aside(plugin))
    }

    async fn ask(
        &self,
        subjects: &[Subject],
        criterion: &Criterion,
        judge: Option<&JudgeModel>,
        compare: bool,
    ) -> Vec<Score> {
        let judge = judge.map(|judge| judge.name.clone());
        let subject = |subject: &Subject| score::Subject {
            episode: (&subject.episode).into(),
            reference: subject.reference.as_ref().map(Into::into),
            state: subject.state.clone(),
        };
        let input = functions::Score {
            subjects: subjects.iter().map(subject).collect(),
            criterion: criterion.into(),
            method: score::Method { judge: judge.clone(), compare },
        };
        let unknown = |reason, plugin| vec![Score::unknown(criterion, reason, plugin); subjects.len()];
        for plugin in self.scorers() {
            // A criterion may quote the episodes that it was drafted from, so it has an id to be erased by.
            let about =
                subjects.iter().flat_map(|it| it.episode.transcript.about()).chain([digest(criterion)]);
            let topic = CallTopic::new(&subjects[0].episode.transcript.episode, about);
            let topic = CallTopic { judges: Some(Vec::from_iter(judge.clone())), ..topic };
            let score = |judgement: score::Judgement| Score {
                criterion: criterion.clone(),
                value: judgement.value,
                reason: clip(judgement.reason),
                turn: judgement.turn,
                quote: clip(judgement.quote),
                by_rule: judgement.by_rule,
                plugin: Some(plugin.reference.clone()),
                judge: judge.clone().filter(|_| criterion.needs_judge()),
            };
            match self.call(plugin, &input, topic).await.0 {
                Ok(None) => {}
                Ok(Some(judgements)) => return judgements.into_iter().map(score).collect(),
                Err(error) => return unknown(error.to_string(), Some(plugin.reference.clone())),
            }
        }
        unknown("no plugin in service knows this criterion; see `outrigger plugin list`".into(), None)
    }
}
