//! Gives a batch of examples its checkpoint.

use anyhow::Context;

use super::forms::FormSearch;
use super::lessons::lessons_of;
use crate::config::Config;
use crate::model::*;
use crate::rollout::{Environment, Sampler};
use crate::store::Store;
use crate::train::leases::register_examples;
use crate::wire::Protocol;

#[derive(Clone, Copy)]
pub struct ExampleTrainer<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub environment: &'a Environment,
    pub sampler: &'a Sampler<'a>,
}

impl ExampleTrainer<'_> {
    /// Rollouts that were drawn once are not drawn again, so it resumes.
    pub async fn train(self, batch: &Batch) -> anyhow::Result<Checkpoint> {
        let Self { store, config, environment, sampler } = self;
        let lessons = lessons_of(store, batch)?;
        let parent = batch.parent.as_ref().map(|id| store.require::<Checkpoint>(id)).transpose()?;
        let beneath = parent.as_ref().and_then(Checkpoint::foundation);
        let protocol = store.api_of(&batch.target)?.map_or(Protocol::Chat, |api| api.protocol());
        let search = FormSearch::new(environment, sampler, beneath, &store.trained_into(beneath)?, &lessons);
        let found = search.run(protocol.placements(), config.gate.behaviour.max_cost.0).await;
        let (chosen, trials) = found.with_context(|| format!("{} has no checkpoint yet", batch.id))?;
        let entries =
            Vec::from_iter(lessons.into_iter().filter_map(|lesson| Some((lesson.task, lesson.entry?))));
        let kept = entries.iter().filter(|(_, entry)| entry.example.is_some()).count();
        let held_back = batch.tasks_and_rehearsal().count() - kept;
        let choice = ExampleChoice { beneath: beneath.cloned(), chosen, trials, kept, held_back };
        Ok(register_examples(store, &batch.id, choice, entries)?)
    }
}
