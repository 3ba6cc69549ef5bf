//! Keeps each agent's sets of anchors up to date.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::assignment::{Assignment, Subject};
use super::survey::Survey;
use super::writer::{Writer, Written};
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::rollout::{Environment, Forecast, Policy, Sampler};
use crate::store::{self, Changes, Store};
use crate::task::Methods;

/// One set keeps about this many requests going. Sets that take turns on a server evict each other's prompts
/// from its cache.
const REQUESTS_A_SET: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AnchorReport {
    pub kinds: usize,
    pub kept: usize,
    /// The kinds that a server, a scorer or the budget kept from being written. The next run tries them again.
    pub unfinished: usize,
}

#[derive(Clone, Copy)]
pub struct AnchorMaker<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub routing: &'a Routing,
}

impl AnchorMaker<'_> {
    /// For each target that has enough tasks for a batch.
    pub async fn run(self, sampler: &Sampler<'_>, methods: &Methods) -> anyhow::Result<AnchorReport> {
        let mut report = AnchorReport::default();
        for survey in self.surveys_with_enough_tasks()? {
            self.drop_unwanted(&survey)?;
            let live = self.routing.get(&survey.target);
            self.make_sets(sampler, live, self.due(&survey, methods)?, &mut report).await?;
        }
        Ok(report)
    }

    /// Those that the gates of one target read. Each kind `in_doubt` gets a further set, once, which the
    /// `incumbent` answers. In a recheck that is not the live checkpoint.
    pub async fn run_for(
        self,
        sampler: &Sampler<'_>,
        target: &Target,
        incumbent: Option<&CheckpointId>,
        in_doubt: &BTreeSet<String>,
    ) -> anyhow::Result<AnchorReport> {
        let mut report = AnchorReport::default();
        if let Some(survey) = Survey::all(self.store, self.routing)?.iter().find(|it| it.target == *target) {
            self.drop_unwanted(survey)?;
            let is_wanted = |it: &Assignment| {
                !it.is_for_training_alone() && (!it.is_further() || in_doubt.contains(&it.kind))
            };
            self.make_sets(sampler, incumbent, self.missing(survey, is_wanted)?, &mut report).await?;
        }
        Ok(report)
    }

    /// Writing a request is taken to cost as much as answering it.
    pub fn forecast(self, methods: &Methods, forecast: &mut Forecast) -> store::Result<()> {
        for survey in self.surveys_with_enough_tasks()? {
            let requests: usize = self.due(&survey, methods)?.iter().map(|it| it.requests).sum();
            let unplayed = Task { id: TaskId::fresh(), ..survey.template };
            self.environment.forecast(&unplayed, Policy::default(), 2 * requests, 1, forecast)?;
        }
        Ok(())
    }

    fn surveys_with_enough_tasks(self) -> store::Result<Vec<Survey>> {
        let mut surveys = Survey::all(self.store, self.routing)?;
        surveys.retain(|survey| survey.tasks() >= self.config.curate.min_tasks.get());
        Ok(surveys)
    }

    /// The sets that training by the target's method lacks.
    fn due<'s>(self, survey: &'s Survey, methods: &Methods) -> store::Result<Vec<Assignment<'s>>> {
        let missing = self.missing(survey, |it| !it.is_further())?;
        if methods.of(&survey.target).trains_weights() {
            return Ok(missing);
        }
        Ok(missing.into_iter().filter_map(Assignment::without_rehearsal).collect())
    }

    async fn make_sets(
        self,
        sampler: &Sampler<'_>,
        incumbent: Option<&CheckpointId>,
        assignments: Vec<Assignment<'_>>,
        report: &mut AnchorReport,
    ) -> anyhow::Result<()> {
        let sets = stream::iter(assignments).map(async |it| self.make_set(sampler, &it, incumbent).await);
        let at_once = self.config.rollouts.concurrency.get().div_ceil(REQUESTS_A_SET);
        let kept: Vec<_> = sets.buffered(at_once).try_collect().await?;
        report.kinds += kept.iter().flatten().count();
        report.kept += kept.iter().flatten().sum::<usize>();
        report.unfinished += kept.iter().filter(|it| it.is_none()).count();
        Ok(())
    }

    /// A rewording must not outlast its lesson, which a person may have found wrong.
    fn drop_unwanted(self, survey: &Survey) -> store::Result<()> {
        let assignments = Assignment::all(self.config, survey);
        let subjects = BTreeMap::from_iter(assignments.iter().map(|it| (&it.set_id, &it.subject)));
        let is_wanted = |set: &AnchorSet| match subjects.get(&set.id) {
            Some(Subject::Learnt(..)) => set.written_from.iter().all(|task| survey.is_learnt(task)),
            Some(Subject::Forbidden(..) | Subject::LongReply(_)) => {
                set.written_from.iter().all(|task| survey.is_in_use(task))
            }
            subject => subject.is_some(),
        };
        self.store.remove_if(|set: &AnchorSet| Ok(set.target == survey.target && !is_wanted(set))).map(drop)
    }

    fn missing<'s>(
        self,
        survey: &'s Survey,
        is_wanted: impl Fn(&Assignment) -> bool,
    ) -> store::Result<Vec<Assignment<'s>>> {
        let stored =
            BTreeSet::from_iter(self.store.anchor_sets(&survey.target)?.into_iter().map(|set| set.id));
        let mut assignments = Assignment::all(self.config, survey);
        assignments.retain(|it| !stored.contains(&it.set_id) && is_wanted(it));
        Ok(assignments)
    }

    /// Gives how many anchors it kept. None if it could not be finished, as the sampler's failure says.
    async fn make_set(
        self,
        sampler: &Sampler<'_>,
        assignment: &Assignment<'_>,
        incumbent: Option<&CheckpointId>,
    ) -> anyhow::Result<Option<usize>> {
        let Self { store, session, environment, routing, .. } = self;
        let Survey { target, version, template, .. } = assignment.survey;
        let live = if assignment.is_further() { incumbent } else { routing.get(target) };
        let writer = Writer { store, session, environment, sampler, live };
        let Some(Written { from, anchors }) = sampler.noting(template, writer.write(assignment).await)?
        else {
            return Ok(None);
        };
        let mut changes = Changes::default();
        anchors.iter().for_each(|anchor| changes.put(anchor));
        changes.put(&AnchorSet {
            id: assignment.set_id.clone(),
            target: target.clone(),
            version: version.clone(),
            kind: assignment.kind.clone(),
            written_from: from,
            tasks: anchors.iter().map(|anchor| anchor.id.clone()).collect(),
        });
        store.commit(changes)?;
        Ok(Some(anchors.len()))
    }
}
