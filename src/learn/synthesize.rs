//! Makes tasks from mined episodes, on both sides of the split.

use super::{PluginFailures, with_transcript};
use crate::model::{Criterion, Id, Mined, PluginRef, Split, Synthesized, Task, TaskId, TaskRubric, digest};
use crate::plugin::{Export, Plugins, TaskDraft};
use crate::store::{Changes, Store};

pub fn synthesize(store: &Store, plugins: &Plugins) -> anyhow::Result<String> {
    let plugin = plugins.with(Export::Synthesize)?;
    let rubrics: Vec<_> = store.current_rubrics()?.into_values().collect();
    let recipe = digest(&(&plugin.reference, rubrics.iter().map(|rubric| &rubric.id).collect::<Vec<_>>()));
    let (mut sources, mut made, mut held_out) = (0, 0, 0);
    let mut failures = PluginFailures::default();
    for mined in store.all::<Mined>() {
        let mined = mined?;
        let inputs = digest(&(&recipe, &mined));
        if store.get::<Synthesized>(&mined.episode)?.is_some_and(|earlier| earlier.inputs == inputs) {
            continue;
        }
        sources += 1;
        let drafts = plugin
            .synthesize(&with_transcript(store, &mined)?, &rubrics)
            .inspect_err(|error| failures.add(&mined.episode, error));
        let mut changes = Changes::default();
        let mut tasks = Vec::new();
        for task in drafts.unwrap_or_default().into_iter().map(|draft| task(draft, &mined, &plugin.reference))
        {
            if tasks.contains(&task.id) {
                continue;
            }
            if store.get::<Task>(&task.id)?.is_none() {
                made += 1;
                held_out += usize::from(task.side.split == Split::HeldOut);
                changes.put(&task);
            }
            tasks.push(task.id);
        }
        changes.put(&Synthesized { episode: mined.episode, inputs, tasks });
        store.commit(changes)?;
    }
    Ok(failures.appended_to(match sources {
        0 => "no mined episode is new or has changed".into(),
        _ => format!(
            "{made} new tasks from {sources} episodes: {} to train on, {held_out} held out",
            made - held_out
        ),
    }))
}

fn task(draft: TaskDraft, source: &Mined, plugin: &PluginRef) -> Task {
    let TaskDraft { opening, setup, reference, rubric, slice } = draft;
    let rubric =
        rubric.map_or(TaskRubric::Criteria(vec![Criterion::SameCallsAsReference]), TaskRubric::Drafted);
    Task {
        id: TaskId::of(&(&source.episode, &opening, &reference, &rubric, &slice)),
        source: source.episode.clone(),
        side: source.side.clone(),
        slice,
        setup,
        opening,
        reference,
        rubric,
        plugin: plugin.clone(),
    }
}
