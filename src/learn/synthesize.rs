//! Makes tasks from each source, on both sides of the split, and checks them.

use std::collections::BTreeMap;

use super::task::{Origin, assemble};
use super::{Learner, with_remarks};
use crate::model::*;
use crate::plugin::{Material, MinedTranscript};
use crate::store::{self, Changes};

/// A rubric that the red team redrafts gets its tasks, and is tried again, in the same run.
const MOST_PASSES: usize = 4;

/// What one source gave.
pub(super) struct Yield {
    /// Whether no plugin wrote a task, not even one that was refused.
    pub is_barren: bool,
    split: Split,
    new_tasks: Vec<TaskId>,
    faults: Vec<TaskFault>,
    withdrawn_batches: usize,
}

impl Learner<'_> {
    pub async fn synthesize(self) -> anyhow::Result<String> {
        let mut notes = Vec::new();
        for _ in 0..MOST_PASSES {
            notes.push(self.make_tasks().await?);
            let report = self.red_team().await?;
            notes.extend(report.notes());
            if !report.has_redrafted {
                break;
            }
        }
        Ok(notes.join("; "))
    }

    async fn make_tasks(self) -> anyhow::Result<String> {
        self.session.with(Export::Synthesize)?;
        let (rubrics, fits) = (self.store.rubrics_in_use()?, self.store.fits()?);
        let versions = self.store.current_versions()?;
        let synthesize = async |mined: store::Result<Mined>| {
            let mined = mined?;
            let rubrics = rubrics.get(&mined.agent).map_or(&[][..], Vec::as_slice);
            self.synthesize_episode(&mined, rubrics, fits.get(&mined.agent), versions.get(&mined.agent)).await
        };
        let mut yields: Vec<_> = self
            .each_of(self.store.count::<Mined>(), self.store.all(), synthesize)
            .await?
            .into_iter()
            .flatten()
            .collect();
        let harvest = self.synthesize_tables(&rubrics).await?;
        yields.extend(harvest.yields);
        let mut refused = BTreeMap::new();
        refused.extend(self.refuse_outvoted()?.into_iter().map(|task| (task, TaskFault::Outvoted)));
        refused.extend(self.refuse_copies()?.into_iter().map(|task| (task, TaskFault::CopyOfHeldOut)));
        let note = [vec![describe(&yields, &refused)], harvest.remarks].concat().join("; ");
        let withdrawn = self.store.withdraw_batches(&refused.into_keys().collect())?
            + harvest.withdrawn_batches
            + yields.iter().map(|it| it.withdrawn_batches).sum::<usize>();
        Ok(with_remarks(
            note,
            [(withdrawn, "untrained batches were withdrawn, since the evidence for their tasks changed")],
        ))
    }

    async fn synthesize_episode(
        self,
        mined: &Mined,
        rubrics: &[Rubric],
        fit: Option<&Fit>,
        version: Option<&VersionId>,
    ) -> anyhow::Result<Option<Yield>> {
        let Self { store, config, .. } = self;
        let findings =
            digest(&(mined.standing_findings().collect::<Vec<_>>(), config.rules_of(&mined.agent)));
        let rubric_ids: Vec<_> = rubrics.iter().map(|rubric| &rubric.id).collect();
        let id = mined.episode.as_ref();
        let inputs = digest(&(rubric_ids, mined.evidence(fit), version, &config.tools));
        let Some(next) = self.outdated(id, inputs, findings)? else { return Ok(None) };
        let Some(source) = MinedTranscript::read(store, config, mined)? else { return Ok(None) };
        let origin = Origin { id, material: Material::Episode(&source), side: &mined.side, rubrics };
        self.synthesize_source(origin, next).await.map(Some)
    }

    /// A blank record for the source, unless its tasks were made from these inputs by today's plugins.
    pub(super) fn outdated(
        self,
        source: &str,
        inputs: String,
        findings: String,
    ) -> store::Result<Option<Synthesized>> {
        let session = self.session;
        let plugins = session.all_with(Export::Synthesize);
        let setups: Vec<_> = plugins.iter().map(|plugin| session.setup_with_models(plugin)).collect();
        let checkers = (session.scorers_setup(), session.qualified_judges()?, self.red_team_setup());
        let inputs = digest(&(setups, checkers, inputs, &findings));
        let is_current =
            self.store.get::<Synthesized>(source)?.is_some_and(|earlier| earlier.inputs == inputs);
        let next = Synthesized { source: source.into(), inputs, findings, ..Synthesized::default() };
        Ok((!is_current).then_some(next))
    }

    /// If a plugin fails, the source keeps the tasks that it has from that plugin, and the next run tries again.
    pub(super) async fn synthesize_source(
        self,
        origin: Origin<'_>,
        mut next: Synthesized,
    ) -> anyhow::Result<Yield> {
        let Self { store, session, .. } = self;
        let earlier = store.get::<Synthesized>(origin.id)?.unwrap_or_default();
        let in_use =
            earlier.tasks.iter().map(|id| store.require(id)).collect::<store::Result<Vec<Task>>>()?;
        let is_first = earlier.failed_on.as_ref() != Some(&next.inputs);
        let (mut tasks, mut is_whole) = (BTreeMap::new(), true);
        for plugin in session.all_with(Export::Synthesize) {
            match session.synthesize(plugin, origin.material, origin.rubrics, None, is_first).await {
                Ok(drafts) => {
                    for draft in drafts {
                        let task = assemble(store, draft, origin, &plugin.reference)?;
                        tasks.insert(task.id.clone(), task);
                    }
                }
                Err(_) => {
                    let own = in_use
                        .iter()
                        .filter(|it| it.plugin.name == plugin.reference.name && it.variant.is_none());
                    tasks.extend(own.map(|task| (task.id.clone(), task.clone())));
                    is_whole = false;
                }
            }
        }
        let is_rooted =
            |variant: &Variant| variant.ancestors.first().is_some_and(|first| tasks.contains_key(first));
        let variants: Vec<_> =
            in_use.iter().filter(|it| it.variant.as_ref().is_some_and(is_rooted)).cloned().collect();
        tasks.extend(variants.into_iter().map(|task| (task.id.clone(), task)));

        let (mut changes, mut new_tasks) = (Changes::default(), Vec::new());
        for (id, task) in &tasks {
            let is_new = store.get::<Task>(id)?.is_none();
            if is_new {
                changes.put(task);
            }
            match self.check(task).await? {
                Some(refused) => next.refused.push(refused),
                None => {
                    next.tasks.push(id.clone());
                    new_tasks.extend(is_new.then(|| id.clone()));
                }
            }
        }
        let faults: Vec<_> = next.refused.iter().map(|refused| refused.fault).collect();
        if !is_whole || faults.contains(&TaskFault::Unscorable) {
            next.failed_on = Some(std::mem::take(&mut next.inputs));
        }
        // A task that is replaced only because its rubric has a new version is still sound, so its batch stays.
        let is_taught_wrong = |task: &TaskId| earlier.findings != next.findings && !next.tasks.contains(task);
        let taught_wrong = earlier.tasks.iter().filter(|task| is_taught_wrong(task)).cloned().collect();
        let withdrawn_batches = store.withdraw_batches(&taught_wrong)?;
        // The plugin that failed has yet to see the new findings.
        if !is_whole && !earlier.findings.is_empty() {
            next.findings = earlier.findings;
        }
        changes.put(&next);
        store.commit(changes)?;
        Ok(Yield {
            is_barren: tasks.is_empty(),
            split: origin.side.split,
            new_tasks,
            faults,
            withdrawn_batches,
        })
    }
}

/// `refused` are the tasks that failed when they were held against the others.
fn describe(yields: &[Yield], refused: &BTreeMap<TaskId, TaskFault>) -> String {
    let made = |split| {
        let new = yields.iter().filter(|it| it.split == split).flat_map(|it| &it.new_tasks);
        new.filter(|task| !refused.contains_key(*task)).count()
    };
    let note = match (yields.len(), made(Split::Train), made(Split::HeldOut)) {
        (0, ..) => "no source is new or has changed".into(),
        (sources, training, held_out) => format!(
            "{} new tasks from {sources} sources: {training} to train on, {held_out} held out",
            training + held_out
        ),
    };
    let mut faults: BTreeMap<_, usize> = BTreeMap::new();
    let all = yields.iter().flat_map(|it| it.faults.iter().copied());
    all.chain(refused.values().copied()).for_each(|fault| *faults.entry(fault).or_default() += 1);
    faults.into_iter().fold(note, |note, (fault, count)| format!("{note}; {count} refused as {fault}"))
}
