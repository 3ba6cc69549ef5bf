//! Makes tasks from each source, on both sides of the split, and has the red team attack their rubrics.

use std::collections::{BTreeMap, BTreeSet};

use super::assembly::TaskSource;
use super::checks::TaskChecker;
use super::copies::refuse_copies;
use super::source_tasks::{SourceOutcome, TaskWriter};
use super::tables::{TableReader, TablesReport};
use super::votes::refuse_outvoted;
use crate::config::Config;
use crate::llm::Parallel;
use crate::model::*;
use crate::plugin::{Material, MinedTranscript, Session};
use crate::rollout::Environment;
use crate::rubric::RedTeamReport;
use crate::store::{self, Reader, Record, Store};

/// A rubric that the red team redrafts gets its tasks, and is attacked again, in the same run.
const MOST_PASSES: usize = 4;
const EPISODES: Reader = Reader { name: "synthesize", tables: &[Mined::TABLE, Synthesized::TABLE] };
const COMPARISON: Reader = Reader { name: "compare-tasks", tables: &[Mined::TABLE, Synthesized::TABLE] };

pub struct SynthesizeReport(pub Vec<SynthesisPass>);

pub struct SynthesisPass {
    /// That were new or had changed.
    pub sources: usize,
    pub new_training_tasks: usize,
    pub new_held_out_tasks: usize,
    pub refused: BTreeMap<TaskFault, usize>,
    pub tables: TablesReport,
    pub withdrawn_batches: usize,
    pub red_team: RedTeamReport,
}

#[derive(Clone, Copy)]
pub struct Synthesizer<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub parallel: Parallel<'a>,
}

impl<'a> Synthesizer<'a> {
    pub async fn run(self) -> anyhow::Result<SynthesizeReport> {
        self.session.with(Export::Synthesize)?;
        let mut passes: Vec<SynthesisPass> = Vec::new();
        while passes.len() < MOST_PASSES && passes.last().is_none_or(|last| last.red_team.has_redrafted) {
            passes.push(self.pass().await?);
        }
        Ok(SynthesizeReport(passes))
    }

    async fn pass(self) -> anyhow::Result<SynthesisPass> {
        let Self { store, config, session, parallel, .. } = self;
        let rubrics = self.rubrics_by_extent()?;
        let fits = store.fits()?;
        let versions = store.current_versions()?;
        // Their order changes often, and seldom matters, so it alone makes no source due.
        let rubric_ids = BTreeSet::from_iter(rubrics.values().flatten().map(|rubric| &rubric.id));
        let backlog = store.backlog(&EPISODES, &(session.setup()?, rubric_ids, &fits, &versions))?;
        let synthesize = async |mined: store::Result<Mined>| {
            let mined = mined?;
            let rubrics = rubrics.get(&mined.agent).map_or(&[][..], Vec::as_slice);
            self.synthesize_episode(&mined, rubrics, fits.get(&mined.agent), versions.get(&mined.agent)).await
        };
        let (count, episodes) = backlog.records();
        let of_episodes = parallel.map_on_cores(session.only_computes(), count, episodes, synthesize).await?;
        let mut outcomes: Vec<_> = of_episodes.into_iter().flatten().collect();
        let unfinished =
            Vec::from_iter(outcomes.iter().filter(|it| it.is_unfinished).map(|it| it.source.clone()));

        let from_tables =
            TableReader { store, config, parallel, writer: self.writer() }.read_all(&rubrics).await?;
        outcomes.extend(from_tables.outcomes);
        let refused_later = self.compare_tasks()?;
        let withdrawn_batches = store.withdraw_batches(&refused_later.keys().cloned().collect())?
            + from_tables.withdrawn_batches
            + outcomes.iter().map(|it| it.withdrawn_batches).sum::<usize>();
        backlog.finish(unfinished)?;

        let new_tasks = |split| {
            let new = outcomes.iter().filter(|it| it.split == split).flat_map(|it| &it.new_tasks);
            new.filter(|task| !refused_later.contains_key(*task)).count()
        };
        let mut refused = BTreeMap::new();
        for fault in outcomes.iter().flat_map(|it| &it.faults).chain(refused_later.values()) {
            *refused.entry(*fault).or_default() += 1;
        }
        Ok(SynthesisPass {
            sources: outcomes.len(),
            new_training_tasks: new_tasks(Split::Train),
            new_held_out_tasks: new_tasks(Split::HeldOut),
            refused,
            tables: from_tables.report,
            withdrawn_batches,
            red_team: self.writer().checker.red_team().run().await?,
        })
    }

    /// By agent, those that the most sources show first.
    fn rubrics_by_extent(self) -> store::Result<BTreeMap<String, Vec<Rubric>>> {
        let modes = self.store.all().map(|it| it.map(|it: FailureMode| (it.id, it.extent.sources)));
        let sources = modes.collect::<store::Result<BTreeMap<_, _>>>()?;
        let mut rubrics = self.store.rubrics_in_use()?;
        rubrics.values_mut().for_each(|own| own.sort_by_key(|it| std::cmp::Reverse(sources.get(&it.mode))));
        Ok(rubrics)
    }

    async fn synthesize_episode(
        self,
        mined: &Mined,
        rubrics: &[Rubric],
        fit: Option<&Fit>,
        version: Option<&VersionId>,
    ) -> anyhow::Result<Option<SourceOutcome>> {
        let Self { store, config, .. } = self;
        let findings =
            digest(&(mined.standing_findings().collect::<Vec<_>>(), config.rules_of(&mined.agent)));
        let rubric_ids: BTreeSet<_> = rubrics.iter().map(|rubric| &rubric.id).collect();
        let id = mined.episode.as_ref();
        let inputs = digest(&(rubric_ids, mined.evidence(fit), version, &config.tools));
        let Some(next) = self.writer().outdated(id, inputs, findings)? else { return Ok(None) };
        let Some(episode) = MinedTranscript::read(store, config, mined)? else { return Ok(None) };
        let source = TaskSource { id, material: Material::Episode(&episode), side: &mined.side, rubrics };
        self.writer().synthesize_source(source, next).await.map(Some)
    }

    /// Holds the tasks against each other, if any has changed. Gives those that it has newly refused.
    fn compare_tasks(self) -> store::Result<BTreeMap<TaskId, TaskFault>> {
        let backlog = self.store.backlog(&COMPARISON, &self.session.config_setup())?;
        let mut refused = BTreeMap::new();
        if !backlog.is_empty() {
            refused.extend(refuse_outvoted(self.store)?.into_iter().map(|task| (task, TaskFault::Outvoted)));
            refused
                .extend(refuse_copies(self.store)?.into_iter().map(|task| (task, TaskFault::CopyOfHeldOut)));
            backlog.finish_all()?;
        }
        Ok(refused)
    }

    fn writer(self) -> TaskWriter<'a> {
        let Self { store, config, session, environment, .. } = self;
        TaskWriter { checker: TaskChecker { store, config, session, environment } }
    }
}
