//! Erases episodes from the disk, with all that was derived from them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::record::Recorder;
use crate::store::{Record, Result, Store, StoreError};

#[derive(Default, Serialize, Deserialize)]
pub struct Forgotten {
    pub episodes: usize,
    pub calls: usize,
    pub tasks: usize,
    /// Trained on those tasks, or continued from one that was. Weights cannot be made to forget.
    pub checkpoints: Vec<CheckpointId>,
}

/// The ids of the episodes of this name, and of one that retention has removed but that still has tasks.
pub fn episodes_named(
    store: &Store,
    recorder: &Recorder,
    name: &str,
    agent: Option<&str>,
) -> Result<BTreeSet<String>> {
    let mut ids: BTreeSet<_> =
        recorder.episodes_named(name, agent)?.iter().map(|episode| episode.id.to_string()).collect();
    for id in [name, EpisodeId::labelled(agent.unwrap_or(DEFAULT_AGENT), name).as_ref()] {
        ids.extend(store.get::<Synthesized>(id)?.map(|_| id.into()));
    }
    if ids.is_empty() { Err(StoreError::Missing { kind: Episode::TABLE, key: name.into() }) } else { Ok(ids) }
}

/// Each subject is an episode's id or a user's key. No job may run meanwhile.
///
/// The episodes themselves go last, so that after a crash the same request finds them and finishes.
pub fn forget(store: &Store, recorder: &Recorder, subjects: &BTreeSet<String>) -> Result<Forgotten> {
    let episodes = episodes_of(store, subjects)?;
    let mut tasks = BTreeSet::new();
    for task in store.all::<Task>() {
        tasks.extend(Some(task?).filter(|task| episodes.contains(&task.source)).map(|task| task.id));
    }
    let forgotten = Forgotten {
        episodes: episodes.len(),
        calls: 0,
        tasks: tasks.len(),
        checkpoints: trained_on(store, &tasks)?,
    };

    for subject in subjects.iter().cloned().chain(episodes.iter().map(ToString::to_string)) {
        store.put(&Erasure { subject, at: chrono::Utc::now() })?;
    }
    for episode in &episodes {
        store.remove::<Mined>(episode)?;
        store.remove::<Synthesized>(episode)?;
    }
    store.remove_if(|feedback: &Feedback| Ok(episodes.contains(&feedback.episode)))?;
    forget_in_rubrics(store, &episodes, &mut tasks)?;
    forget_tasks(store, &tasks)?;
    forget_in_notes(
        store,
        episodes.iter().map(AsRef::as_ref).chain(tasks.iter().map(AsRef::as_ref)).collect(),
    )?;
    store.scrub()?;
    Ok(Forgotten { calls: recorder.erase(&episodes)?, ..forgotten })
}

/// With their branches and sub-agents, and with those that live on only in what was derived from them.
fn episodes_of(store: &Store, subjects: &BTreeSet<String>) -> Result<BTreeSet<EpisodeId>> {
    let (mut episodes, mut children) = (BTreeSet::new(), Vec::new());
    let mut consider = |episode: EpisodeId, users: &[UserKey]| {
        if users.iter().map(AsRef::as_ref).chain([episode.as_ref()]).any(|name| subjects.contains(name)) {
            episodes.insert(episode);
        }
    };
    for episode in store.archive().all::<Episode>() {
        let Episode { id, parent, user_keys, .. } = episode?;
        children.extend(parent.map(|parent| (id.clone(), parent.episode)));
        consider(id, &user_keys);
    }
    store.all().try_for_each(|mined| mined.map(|mined: Mined| consider(mined.episode, &mined.user_keys)))?;
    store.all().try_for_each(|task| task.map(|task: Task| consider(task.source, &task.user_keys)))?;
    loop {
        let found = children
            .extract_if(.., |(_, parent)| episodes.contains(parent))
            .map(|(child, _)| child)
            .collect::<Vec<_>>();
        if found.is_empty() {
            return Ok(episodes);
        }
        episodes.extend(found);
    }
}

fn trained_on(store: &Store, tasks: &BTreeSet<TaskId>) -> Result<Vec<CheckpointId>> {
    let mut checkpoints = store.all().collect::<Result<Vec<Checkpoint>>>()?;
    checkpoints.sort_by_key(|checkpoint| checkpoint.created_at);
    let mut trained = Vec::new();
    for Checkpoint { id, parent, batch, .. } in checkpoints {
        let batch: Batch = store.require(batch)?;
        if parent.is_some_and(|parent| trained.contains(&parent))
            || batch.tasks.iter().any(|task| tasks.contains(task))
        {
            trained.push(id);
        }
    }
    Ok(trained)
}

/// A rubric holds only the names of tools and arguments, so it stands while other episodes support it.
/// If none does, it goes, and the tasks that use it are added to `tasks`.
fn forget_in_rubrics(
    store: &Store,
    episodes: &BTreeSet<EpisodeId>,
    tasks: &mut BTreeSet<TaskId>,
) -> Result<()> {
    for rubric in store.all::<Rubric>() {
        let mut rubric = rubric?;
        rubric.failed.retain(|episode| !episodes.contains(episode));
        rubric.good.retain(|episode| !episodes.contains(episode));
        if !(rubric.failed.is_empty() && rubric.good.is_empty()) {
            store.put(&rubric)?;
            continue;
        }
        for task in store.all::<Task>() {
            let task = task?;
            if matches!(&task.rubric, TaskRubric::Drafted(id) if *id == rubric.id) {
                store.remove::<Synthesized>(&task.source)?;
                tasks.insert(task.id);
            }
        }
        store.remove::<Rubric>(&rubric.id)?;
    }
    Ok(())
}

fn forget_tasks(store: &Store, tasks: &BTreeSet<TaskId>) -> Result<()> {
    store.withdraw_batches(tasks)?;
    for verdict in store.all::<Verdict>() {
        let mut verdict = verdict?;
        verdict.pairs.retain(|pair| !tasks.contains(pair.task.as_str()));
        store.put(&verdict)?;
    }
    for task in tasks {
        store.remove::<Calibration>(task)?;
    }
    // Before the tasks, by which rollouts are found, and after them, for any that a trainer began meanwhile.
    let remove_rollouts = || store.remove_if(|rollout: &Rollout| Ok(tasks.contains(&rollout.task)));
    remove_rollouts()?;
    tasks.iter().try_for_each(|task| store.remove::<Task>(task))?;
    remove_rollouts().map(drop)
}

/// A note may quote a plugin's or a server's complaint about an input, and then names that input.
fn forget_in_notes(store: &Store, ids: BTreeSet<&str>) -> Result<()> {
    for run in store.all::<Run>() {
        let run = run?;
        if run
            .note
            .split(|character: char| !character.is_alphanumeric() && character != '-')
            .any(|word| ids.contains(word))
        {
            store.put(&Run { note: "this note was erased with an episode".into(), ..run })?;
        }
    }
    Ok(())
}
