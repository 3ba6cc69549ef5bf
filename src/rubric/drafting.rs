//! Groups the training side's failures into modes, and keeps a rubric for each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::criterion_tests::CriterionTester;
use super::examples::{Example, Halves};
use super::extent;
use super::grouping::Grouper;
use crate::config::{Config, FEW_USERS_ADVICE};
use crate::llm::Parallel;
use crate::model::*;
use crate::plugin::{JudgeModel, MinedTranscript, Plugin, Session};
use crate::store::{self, Reader, Record, Store};

const WAITING: &str = "a model was out of reach or of budget; the next run tries again";
const NOTHING_WANTED: &str = "no criterion was proposed, since nothing says what was wanted; send a correction, or \
    have the miner report a lesson in its advice";

const READER: Reader = Reader { name: "draft", tables: &[Grouped::TABLE] };

#[derive(Default, Serialize, Deserialize)]
pub struct DraftReport {
    /// That some training episode shows.
    pub modes: usize,
    pub new_rubrics: usize,
    pub modes_without_rubric: usize,
    /// New modes that there was no room for.
    pub modes_left_out: usize,
    /// Counted only if there is no mode, to say why.
    #[serde(skip)]
    pub episodes: EpisodeCounts,
}

#[derive(Clone, Copy, Default)]
pub struct EpisodeCounts {
    pub mined: usize,
    pub failed_in_training: usize,
    pub failed_and_held_out: usize,
}

#[derive(Clone, Copy)]
pub struct Drafter<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl Drafter<'_> {
    pub async fn run(self) -> anyhow::Result<DraftReport> {
        let mut report = self.update().await?;
        if report.modes == 0 {
            report.episodes = self.count_episodes()?;
        }
        Ok(report)
    }

    fn count_episodes(self) -> store::Result<EpisodeCounts> {
        let fits = self.store.fits()?;
        let mut counts = EpisodeCounts::default();
        for mined in self.store.all::<Mined>() {
            let mined = mined?;
            let has_failed = mined.best_score(fits.get(&mined.agent)).is_some_and(|score| score > 0.5);
            counts.mined += 1;
            match mined.side.split {
                Split::Train => counts.failed_in_training += usize::from(has_failed),
                Split::HeldOut => counts.failed_and_held_out += usize::from(has_failed),
            }
        }
        Ok(counts)
    }

    async fn update(self) -> anyhow::Result<DraftReport> {
        let Self { store, config, session, .. } = self;
        let modes_left_out = Grouper { store, config, session }.run().await?;
        let backlog = store.backlog(&READER, &self.setup()?)?;
        if let Some(idle) = backlog.idle_report() {
            return Ok(DraftReport { modes_left_out, ..idle });
        }
        let report = self.draft_all().await?;
        if session.failed_calls() == 0 {
            backlog
                .with_setup(&self.setup()?)
                .finish_with_report(&DraftReport { new_rubrics: 0, ..report })?;
        }
        Ok(DraftReport { modes_left_out, ..report })
    }

    /// It has the date, since a mode's trend moves with it.
    fn setup(self) -> store::Result<String> {
        let decisions =
            self.store.all().map(|rubric| rubric.map(|it: Rubric| (it.id, it.state, it.decided_at)));
        let decisions = decisions.collect::<store::Result<Vec<_>>>()?;
        Ok(digest(&(self.session.setup()?, decisions, chrono::Utc::now().date_naive())))
    }

    async fn draft_all(self) -> anyhow::Result<DraftReport> {
        let drafter = self.session.with(Export::Draft)?;
        let judge = self.session.cheapest_judge()?;
        let mut by_agent: BTreeMap<String, Vec<Grouped>> = BTreeMap::new();
        for grouped in self.store.all::<Grouped>().rev() {
            let grouped = grouped?;
            by_agent.entry(grouped.agent.clone()).or_default().push(grouped);
        }
        by_agent.values_mut().for_each(|episodes| episodes.sort_by_key(|it| std::cmp::Reverse(it.at)));
        let episodes_of = |mode: &FailureMode| by_agent.get(&mode.agent).map_or(&[][..], Vec::as_slice);

        let mut modes = self.store.all().collect::<store::Result<Vec<FailureMode>>>()?;
        let now = chrono::Utc::now();
        modes.iter_mut().for_each(|mode| mode.extent = extent::of(&mode.id, episodes_of(mode), now));
        // Of two modes with the same criteria, the commoner keeps the rubric.
        modes.sort_by_key(|mode| std::cmp::Reverse(mode.extent.sources));
        let versions = self.store.rubric_versions()?;
        let mut shown = 0;
        let mut drafted = 0;
        for mut mode in modes {
            let episodes = episodes_of(&mode);
            let versions = versions.get(&mode.id).map_or(&[][..], Vec::as_slice);
            if versions.is_empty()
                && !episodes.iter().flat_map(|it| &it.assignments).any(|it| it.mode == mode.id)
            {
                self.store.remove::<FailureMode>(&mode.id)?;
                continue;
            }
            if mode.extent.episodes > 0 {
                shown += 1;
                drafted +=
                    usize::from(self.redraft(&mut mode, episodes, versions, drafter, judge.as_ref()).await?);
            }
            self.store.put(&mode)?;
        }
        let in_use: usize = self.store.rubrics_in_use()?.values().map(Vec::len).sum();
        Ok(DraftReport {
            modes: shown,
            new_rubrics: drafted,
            modes_without_rubric: usize::saturating_sub(shown, in_use),
            ..DraftReport::default()
        })
    }

    /// True if it made a new version. The mode's note says what came of it.
    async fn redraft(
        self,
        mode: &mut FailureMode,
        episodes: &[Grouped],
        versions: &[Rubric],
        drafter: &Plugin,
        judge: Option<&JudgeModel>,
    ) -> anyhow::Result<bool> {
        let decided = Rubric::chosen(versions);
        if decided.is_some_and(|rubric| rubric.state == RubricState::Retired) {
            mode.note = "its rubric is retired".into();
            mode.drafted_from = String::new();
            return Ok(false);
        }
        let Halves { seen, unseen } = Halves::deal(&mode.id, episodes);
        let setups = (self.session.setup_with_models(drafter), self.session.scorers_setup());
        let inputs = digest(&(setups, judge, [&seen.failed, &seen.good], [&unseen.failed, &unseen.good]));
        if mode.drafted_from == inputs {
            return Ok(false);
        }
        if self.session.calls_cut_short() > 0 {
            mode.note = WAITING.into();
            return Ok(false);
        }
        if unseen.failed.is_empty() {
            mode.note =
                format!("only one user shows it, so there is none to try criteria on; {FEW_USERS_ADVICE}");
            return Ok(false);
        }
        let read = |examples: &[Example]| {
            examples
                .iter()
                .filter_map(|it| MinedTranscript::of(self.store, self.config, it.episode).transpose())
                .collect::<store::Result<Vec<_>>>()
        };
        let Ok(proposed) = self.session.draft(drafter, mode, &read(&seen.failed)?, &read(&seen.good)?).await
        else {
            mode.note = "the plugin that drafts failed; the run's note says why".into();
            return Ok(false);
        };
        let Self { store, config, session, parallel } = self;
        let trials = CriterionTester { store, config, session, parallel }
            .test(proposed, &seen, &unseen, judge)
            .await?;
        if self.session.calls_cut_short() > 0 {
            mode.note = WAITING.into();
            return Ok(false);
        }
        mode.drafted_from = inputs;
        let mut criteria: Vec<_> =
            trials.iter().filter(|it| it.dropped.is_none()).map(|it| it.criterion.clone()).collect();
        let remedies = versions.last().map(|newest| newest.remedies.clone()).unwrap_or_default();
        if !criteria.is_empty() {
            criteria.retain(|criterion| !remedies.contains(criterion));
            criteria.extend(remedies.iter().cloned());
        }
        let in_use = self.store.rubrics_in_use()?.remove(&mode.agent).unwrap_or_default();
        let is_same = |rubric: &&Rubric| {
            rubric.criteria.len() == criteria.len() && criteria.iter().all(|it| rubric.criteria.contains(it))
        };
        if let Some(same) = versions.last().into_iter().chain(&in_use).find(is_same) {
            mode.note = format!("{} has its criteria", same.id);
            return Ok(false);
        }
        if criteria.is_empty() {
            let why = trials.first().and_then(|test| test.dropped.as_ref());
            mode.note =
                why.map_or(NOTHING_WANTED.into(), |why| format!("no criterion was kept: the first {why}"));
            return Ok(false);
        }

        let rubric = Rubric {
            drafted_from: seen.episodes(),
            tried_on: unseen.episodes(),
            trials,
            remedies,
            plugin: Some(drafter.reference.clone()),
            ..Rubric::next(mode, versions, criteria)
        };
        self.store.put(&rubric)?;
        mode.note = format!("{} has its criteria", rubric.id);
        Ok(true)
    }
}
