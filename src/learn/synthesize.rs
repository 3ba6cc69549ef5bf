//! Makes tasks from mined episodes, on both sides of the split.

use std::collections::{BTreeMap, BTreeSet};

use super::{PluginFailures, with_transcript};
use crate::model::*;
use crate::plugin::{Export, Plugins, TaskDraft};
use crate::store::{self, Changes, Store};

pub fn synthesize(store: &Store, plugins: &Plugins) -> anyhow::Result<String> {
    let plugin = plugins.with(Export::Synthesize)?;
    let mut rubrics: BTreeMap<String, Vec<Rubric>> = BTreeMap::new();
    for ((agent, _), rubric) in store.current_rubrics()? {
        rubrics.entry(agent).or_default().push(rubric);
    }
    let (mut sources, mut made, mut held_out, mut withdrawn) = (0, 0, 0, 0);
    let mut failures = PluginFailures::default();
    for mined in store.all::<Mined>() {
        let mined = mined?;
        let rubrics = rubrics.get(&mined.agent).map_or(&[][..], Vec::as_slice);
        let inputs =
            digest(&(&plugin.reference, rubrics.iter().map(|rubric| &rubric.id).collect::<Vec<_>>(), &mined));
        let earlier = store.get::<Synthesized>(&mined.episode)?;
        if earlier.as_ref().is_some_and(|earlier| earlier.inputs == inputs) {
            continue;
        }
        let Some(source) = with_transcript(store, &mined)? else { continue };
        sources += 1;
        let drafts =
            plugin.synthesize(&source, rubrics).inspect_err(|error| failures.add(&mined.episode, error));
        // The episode keeps the tasks that it has, and the next run tries again.
        let Ok(drafts) = drafts else { continue };
        let (mut changes, mut tasks) = (Changes::default(), BTreeSet::new());
        for draft in drafts {
            let task = task(store, draft, &mined, &plugin.reference)?;
            if tasks.insert(task.id.clone()) && store.get::<Task>(&task.id)?.is_none() {
                made += 1;
                held_out += usize::from(task.side.split == Split::HeldOut);
                changes.put(&task);
            }
        }
        withdrawn += withdraw_batches_taught_wrong(store, earlier, &tasks, &mined)?;
        changes.put(&Synthesized {
            episode: mined.episode,
            inputs,
            findings: digest(&mined.findings),
            tasks: tasks.into_iter().collect(),
        });
        store.commit(changes)?;
    }
    let mut note = match sources {
        0 => "no mined episode is new or has changed".into(),
        _ => format!(
            "{made} new tasks from {sources} episodes: {} to train on, {held_out} held out",
            made - held_out
        ),
    };
    if withdrawn > 0 {
        note += &format!(
            "; {withdrawn} untrained batches were withdrawn, since the evidence for their tasks changed"
        );
    }
    Ok(failures.appended_to(note))
}

/// A task that is replaced only because its rubric has a new version is still sound, so its batch stays.
fn withdraw_batches_taught_wrong(
    store: &Store,
    earlier: Option<Synthesized>,
    tasks: &BTreeSet<TaskId>,
    mined: &Mined,
) -> store::Result<usize> {
    let revised = earlier.filter(|earlier| earlier.findings != digest(&mined.findings));
    let dropped: BTreeSet<_> =
        revised.into_iter().flat_map(|earlier| earlier.tasks).filter(|task| !tasks.contains(task)).collect();
    if dropped.is_empty() { Ok(0) } else { store.withdraw_batches(&dropped) }
}

/// A task copies all that it needs, so that it outlives its source's segment.
fn task(store: &Store, draft: TaskDraft, source: &Mined, plugin: &PluginRef) -> store::Result<Task> {
    let TaskDraft { call, reference, rubric, slice } = draft;
    let call: Call = store.archive().require(call)?;
    let Preamble { system: mut opening, tools, .. } = store.archive().require(&call.preamble)?;
    opening.extend(store.archive().request(&call)?);
    let rubric =
        rubric.map_or(TaskRubric::Criteria(vec![Criterion::SameCallsAsReference]), TaskRubric::Drafted);
    Ok(Task {
        id: TaskId::of(&(&call.id, &reference, &rubric, &slice)),
        source: source.episode.clone(),
        user_keys: source.user_keys.clone(),
        side: source.side.clone(),
        slice,
        setup: call.setup,
        tools,
        opening,
        reference,
        rubric,
        plugin: plugin.clone(),
    })
}
