//! Makes tasks from mined episodes, on both sides of the split.

use std::collections::BTreeSet;

use super::{Learner, with_remarks};
use crate::model::*;
use crate::plugin::{MinedTranscript, Plugin, TaskDraft};
use crate::store::{self, Changes, Store};

/// What one episode gave.
struct Yield {
    split: Split,
    new_tasks: usize,
    withdrawn_batches: usize,
}

impl Learner<'_> {
    pub async fn synthesize(self) -> anyhow::Result<String> {
        let plugin = self.session.with(Export::Synthesize)?;
        let (rubrics, fits) = (self.store.rubrics_in_use()?, self.store.fits()?);
        let synthesize = async |mined: store::Result<Mined>| {
            let mined = mined?;
            let rubrics = rubrics.get(&mined.agent).map_or(&[][..], Vec::as_slice);
            self.synthesize_one(plugin, &mined, rubrics, fits.get(&mined.agent)).await
        };
        let yields: Vec<_> = self.each(self.store.all(), synthesize).await?.into_iter().flatten().collect();
        let made = |split| yields.iter().filter(|it| it.split == split).map(|it| it.new_tasks).sum::<usize>();
        let note = match (yields.len(), made(Split::Train), made(Split::HeldOut)) {
            (0, ..) => "no mined episode is new or has changed".into(),
            (sources, training, held_out) => format!(
                "{} new tasks from {sources} episodes: {training} to train on, {held_out} held out",
                training + held_out
            ),
        };
        let withdrawn = yields.iter().map(|it| it.withdrawn_batches).sum();
        Ok(with_remarks(
            note,
            [(withdrawn, "untrained batches were withdrawn, since the evidence for their tasks changed")],
        ))
    }

    /// If the plugin fails, the episode keeps the tasks that it has, and the next run tries again.
    async fn synthesize_one(
        self,
        plugin: &Plugin,
        mined: &Mined,
        rubrics: &[Rubric],
        fit: Option<&Fit>,
    ) -> anyhow::Result<Option<Yield>> {
        let Self { store, config, session, .. } = self;
        let findings =
            digest(&(mined.standing_findings().collect::<Vec<_>>(), config.rules_of(&mined.agent)));
        let rubric_ids: Vec<_> = rubrics.iter().map(|rubric| &rubric.id).collect();
        let inputs = digest(&(session.setup_with_models(plugin), rubric_ids, mined.evidence(fit), &findings));
        let earlier = store.get::<Synthesized>(&mined.episode)?;
        if earlier.as_ref().is_some_and(|earlier| earlier.inputs == inputs) || session.is_set_aside(plugin) {
            return Ok(None);
        }
        let Some(source) = MinedTranscript::read(store, config, mined)? else { return Ok(None) };
        let mut made = Yield { split: mined.side.split, new_tasks: 0, withdrawn_batches: 0 };
        let is_first = earlier.as_ref().is_none_or(|earlier| earlier.failed_on.as_ref() != Some(&inputs));
        let Ok(drafts) = session.synthesize(plugin, &source, rubrics, is_first).await else {
            let episode = mined.episode.clone();
            let blank =
                Synthesized { episode, inputs: String::new(), failed_on: None, findings, tasks: Vec::new() };
            store.put(&Synthesized { failed_on: Some(inputs), ..earlier.unwrap_or(blank) })?;
            return Ok(Some(made));
        };
        let (mut changes, mut tasks) = (Changes::default(), BTreeSet::new());
        for draft in drafts {
            let task = task(store, draft, mined, &plugin.reference)?;
            if tasks.insert(task.id.clone()) && store.get::<Task>(&task.id)?.is_none() {
                made.new_tasks += 1;
                changes.put(&task);
            }
        }
        made.withdrawn_batches = withdraw_batches_taught_wrong(store, earlier, &tasks, &findings)?;
        let tasks = tasks.into_iter().collect();
        changes.put(&Synthesized {
            episode: mined.episode.clone(),
            inputs,
            failed_on: None,
            findings,
            tasks,
        });
        store.commit(changes)?;
        Ok(Some(made))
    }
}

/// A task that is replaced only because its rubric has a new version is still sound, so its batch stays.
fn withdraw_batches_taught_wrong(
    store: &Store,
    earlier: Option<Synthesized>,
    tasks: &BTreeSet<TaskId>,
    findings: &str,
) -> store::Result<usize> {
    let revised = earlier.filter(|earlier| earlier.findings != findings);
    let dropped: BTreeSet<_> =
        revised.into_iter().flat_map(|earlier| earlier.tasks).filter(|task| !tasks.contains(task)).collect();
    if dropped.is_empty() { Ok(0) } else { store.withdraw_batches(&dropped) }
}

/// A task copies all that it needs, so that it outlives its source's segment.
fn task(store: &Store, draft: TaskDraft, source: &Mined, plugin: &PluginRef) -> store::Result<Task> {
    let TaskDraft { call, reference, rubric, criteria, hint, slice } = draft;
    let call: Call = store.archive().require(call)?;
    let Preamble { system: mut opening, tools, .. } = store.archive().require(&call.preamble)?;
    opening.extend(store.archive().request(&call)?);
    let (rubric, criteria) = match rubric {
        Some(rubric) => (TaskRubric::Drafted(rubric), criteria),
        None if criteria.is_empty() => {
            (TaskRubric::Criteria(vec![Criterion::SameCallsAsReference]), criteria)
        }
        None => (TaskRubric::Criteria(criteria), Vec::new()),
    };
    Ok(Task {
        id: TaskId::of(&(&call.id, &reference, &rubric, &criteria, &slice)),
        source: source.episode.clone(),
        user_keys: source.user_keys.clone(),
        side: source.side.clone(),
        slice,
        setup: call.setup,
        tools,
        opening,
        reference,
        rubric,
        criteria,
        hint,
        plugin: plugin.clone(),
    })
}
