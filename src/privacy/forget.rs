//! Erases episodes from the disk, with all that was derived from them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::mixed_tables::{Erased, erase_from, forget_in_modes, forget_in_rubrics};
use super::quotes;
use super::quotes::Words;
use super::subjects::episodes_of;
use crate::model::*;
use crate::record::Recorder;
use crate::store::{self, Mixed, Owner, Result, Store};

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    pub episodes: usize,
    pub calls: usize,
    pub tasks: usize,
    /// Trained on those tasks, or continued from one that was. Weights cannot be made to forget.
    pub checkpoints: Vec<CheckpointId>,
    /// Erased, though a person had approved or retired them.
    pub decided_rubrics: Vec<RubricId>,
}

/// Each subject is an episode's or a document's id, a user's key, or a call that a fleet's sidecar has erased. No job may run meanwhile.
///
/// The episodes themselves go last, so that after a crash the same request finds them and finishes.
pub fn forget(store: &Store, recorder: &Recorder, subjects: &BTreeSet<String>) -> Result<Forgotten> {
    recorder.mark_erased(subjects)?;
    recorder.await_intake();
    let (episodes, heads) = episodes_of(store, subjects)?;
    let mut tasks =
        heads.ids_where(|it| episodes.contains(it.source.as_str()) || subjects.contains(&it.source));
    let mut forgotten = Forgotten {
        episodes: episodes.len(),
        calls: 0,
        decided_rubrics: Vec::new(),
        tasks: tasks.len(),
        checkpoints: trained_on(store, &(&tasks | &heads.anchors_written_from(&tasks)))?,
    };

    recorder.mark_erased(&episodes)?;
    let mut ids: BTreeSet<_> =
        subjects.iter().cloned().chain(episodes.iter().map(ToString::to_string)).collect();
    let words = Words::in_worlds(store, subjects, &episodes)?;
    let quoting = quotes::made_after_reading(store, &ids)?;
    let mut unlearnt = episodes.clone();
    unlearnt.extend(quoting.iter().filter_map(|id| EpisodeId::parse(id)));
    ids.extend(quoting.iter().cloned());
    forget_in_modes(store, &unlearnt, &mut ids)?;
    let rubrics = forget_in_rubrics(store, &unlearnt, &mut ids)?;
    forgotten
        .decided_rubrics
        .extend(rubrics.values().filter(|it| it.decided_at.is_some()).map(|it| it.id.clone()));
    tasks.extend(heads.ids_where(|task| {
        matches!(&task.rubric, TaskRubric::Drafted(id) if rubrics.contains_key(id))
            || quoting.contains(&task.source)
    }));
    ids.extend(tasks.iter().chain(&heads.anchors_written_from(&tasks)).map(ToString::to_string));
    ids.extend(words.is_some().then(|| WORLDS_ANSWERS.into()));
    store.erase_from_journals(&ids)?;
    store.remove_data_of(Owner::Quoted, &ids)?;
    let sources =
        subjects.iter().chain(&quoting).cloned().chain(episodes.iter().map(ToString::to_string)).collect();
    let erased = Erased { sources: &sources, ids: &ids };
    // Notes name tasks and rubrics, which a second try would no longer find.
    erase_from(store, Mixed::Runs, &erased)?;
    store.drop_from_use(&tasks)?;
    store.remove_tasks(&tasks, &heads)?;
    words.map_or(Ok(()), |words| words.remove_worlds_answers(store))?;
    quotes::unlearn(store, &quoting)?;

    for table in store::mixed_tables() {
        erase_from(store, table, &erased)?;
    }
    store.remove_data_of(Owner::Source, &episodes)?;
    store.remove_data_of(Owner::Source, subjects)?;
    store.remove_data_of(Owner::Episode, &episodes)?;
    let calls = recorder.erase(&episodes)?.len();
    store.seal_erased_users(subjects)?;
    store.scrub()?;
    Ok(Forgotten { calls, ..forgotten })
}

fn trained_on(store: &Store, tasks: &BTreeSet<TaskId>) -> Result<Vec<CheckpointId>> {
    let mut checkpoints = store.all().collect::<Result<Vec<Checkpoint>>>()?;
    checkpoints.sort_by_key(|checkpoint| checkpoint.created_at);
    let mut trained = Vec::new();
    for Checkpoint { id, parent, batch, examples, .. } in checkpoints {
        // Its examples are erased with their tasks.
        if let Some(examples) = examples {
            trained.extend(examples.beneath.is_some_and(|it| trained.contains(&it)).then_some(id));
            continue;
        }
        // Without its batch, a checkpoint cannot be shown to be free of them.
        let may_hold_them = |batch: Option<Batch>| {
            batch.map_or(!tasks.is_empty(), |batch| {
                batch.tasks_and_rehearsal().any(|task| tasks.contains(task))
            })
        };
        if parent.is_some_and(|parent| trained.contains(&parent)) || may_hold_them(store.get(batch)?) {
            trained.push(id);
        }
    }
    Ok(trained)
}
