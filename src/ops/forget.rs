//! Erases episodes from the disk, with all that was derived from them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::quotes::{self, Words};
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
    /// Erased, though a person had approved or retired them.
    pub decided_rubrics: Vec<RubricId>,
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
        ids.extend(store.get::<Synthesized>(id)?.and(EpisodeId::parse(id)).map(|_| id.into()));
    }
    if ids.is_empty() { Err(StoreError::Missing { kind: Episode::TABLE, key: name.into() }) } else { Ok(ids) }
}

/// The ids of the documents at this path, or of the commit with this hash.
pub fn documents_named(store: &Store, name: &str) -> Result<BTreeSet<String>> {
    let (name, mut ids) = (name.trim_start_matches("./"), BTreeSet::new());
    for task in store.all::<Task>() {
        ids.extend(task?.location.filter(|it| it.name() == name).map(|it| it.source()));
    }
    if ids.is_empty() { Err(StoreError::Missing { kind: "task from", key: name.into() }) } else { Ok(ids) }
}

/// Whether anything is stored, or was erased, under one of these keys.
pub fn knows_user(store: &Store, keys: &BTreeSet<String>) -> Result<bool> {
    for key in keys {
        if store.get::<Side>(key)?.is_some() || store.erasure(key)?.is_some() {
            return Ok(true);
        }
    }
    Ok(!episodes_of(store, keys)?.is_empty())
}

/// Each subject is an episode's or a document's id, a user's key, or a call that a fleet's sidecar has erased. No job may run meanwhile.
///
/// The episodes themselves go last, so that after a crash the same request finds them and finishes.
pub fn forget(store: &Store, recorder: &Recorder, subjects: &BTreeSet<String>) -> Result<Forgotten> {
    recorder.bar(subjects)?;
    recorder.await_intake();
    let episodes = episodes_of(store, subjects)?;
    let mut tasks = BTreeSet::new();
    for task in store.all::<Task>() {
        let Task { id, source, .. } = task?;
        tasks.extend((episodes.contains(source.as_str()) || subjects.contains(&source)).then_some(id));
    }
    let mut forgotten = Forgotten {
        episodes: episodes.len(),
        calls: 0,
        decided_rubrics: Vec::new(),
        tasks: tasks.len(),
        checkpoints: trained_on(store, &tasks)?,
    };

    recorder.bar(&episodes)?;
    let mut ids: BTreeSet<_> =
        subjects.iter().cloned().chain(episodes.iter().map(ToString::to_string)).collect();
    let words = Words::in_worlds(store, subjects, &episodes)?;
    let quoting = quotes::made_after_reading(store, &ids)?;
    let mut sources = episodes.clone();
    sources.extend(quoting.iter().filter_map(|id| EpisodeId::parse(id)));
    ids.extend(quoting.iter().cloned());
    forget_in_modes(store, &sources, &mut ids)?;
    let rubrics = forget_in_rubrics(store, &sources, &mut ids)?;
    forgotten
        .decided_rubrics
        .extend(rubrics.values().filter(|it| it.decided_at.is_some()).map(|it| it.id.clone()));
    for task in store.all::<Task>() {
        let task = task?;
        if matches!(&task.rubric, TaskRubric::Drafted(id) if rubrics.contains_key(id))
            || quoting.contains(&task.source)
        {
            tasks.insert(task.id);
        }
    }
    ids.extend(tasks.iter().map(ToString::to_string));
    ids.extend(words.is_some().then(|| WORLDS_ANSWERS.into()));
    store.erase_from_journals(&ids)?;
    let is_named = |about: &[String]| Ok(about.iter().any(|id| ids.contains(id)));
    store.remove_if(|cached: &Cached| is_named(&cached.about))?;
    store.remove_if(|aside: &SetAside| is_named(&aside.about))?;
    forget_in_notes(store, &ids)?;
    store.drop_from_use(&tasks)?;
    store.remove_tasks(&tasks)?;
    words.map_or(Ok(()), |words| words.remove_worlds_answers(store))?;
    quotes::unlearn(store, &quoting)?;
    store.remove_if(|rubric: &Rubric| Ok(rubrics.contains_key(&rubric.id)))?;
    store.remove_if(|mode: &FailureMode| Ok(ids.contains(mode.id.as_ref())))?;
    store.remove_if(|it: &Synthesized| {
        Ok(episodes.contains(it.source.as_str()) || subjects.contains(&it.source))
    })?;
    store.remove_if(|outlived: &Outlived| Ok(episodes.contains(&outlived.episode)))?;
    store.remove_if(|errand: &Errand| is_about(store, errand, &ids))?;
    store.remove_knowledge(|episode| Ok(episodes.contains(episode)))?;
    store.remove_if(|it: &Consulted| {
        Ok(it
            .about
            .iter()
            .any(|id| subjects.contains(id) || quoting.contains(id) || episodes.contains(id.as_str())))
    })?;
    let calls = recorder.erase(&episodes)?.len();
    store.seal_erased_users()?;
    store.scrub()?;
    Ok(Forgotten { calls, ..forgotten })
}

fn is_about(store: &Store, errand: &Errand, ids: &BTreeSet<String>) -> Result<bool> {
    let ErrandRequest::Feedback(Given { call, episode, .. }) = &errand.request else { return Ok(false) };
    let stored = call.as_ref().map(|id| store.archive().get::<Call>(id)).transpose()?.flatten();
    Ok([call, episode, &stored.map(|it| it.episode.to_string())]
        .into_iter()
        .flatten()
        .any(|id| ids.contains(id)))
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
        let Episode { id, parent, user, mut user_keys, .. } = episode?;
        user_keys.extend(user.as_deref().map(UserKey::named));
        children.extend(parent.map(|parent| (id.clone(), parent.episode)));
        consider(id, &user_keys);
    }
    store.all().try_for_each(|mined| mined.map(|mined: Mined| consider(mined.episode, &mined.user_keys)))?;
    for task in store.all::<Task>() {
        let task = task?;
        EpisodeId::parse(&task.source).into_iter().for_each(|episode| consider(episode, &task.user_keys));
    }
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
        // Without its batch, a checkpoint cannot be shown to be free of them.
        let may_hold_them = |batch: Option<Batch>| {
            batch.map_or(!tasks.is_empty(), |batch| batch.tasks.iter().any(|task| tasks.contains(task)))
        };
        if parent.is_some_and(|parent| trained.contains(&parent)) || may_hold_them(store.get(batch)?) {
            trained.push(id);
        }
    }
    Ok(trained)
}

/// Adds the modes that must go to `ids`.
///
/// What names only tools and kinds of finding stands while other episodes support it. What a model wrote
/// or embedded may carry an episode's words, so it goes with that episode, and is made again without.
fn forget_in_modes(store: &Store, episodes: &BTreeSet<EpisodeId>, ids: &mut BTreeSet<String>) -> Result<()> {
    let mut others = store.all().collect::<Result<Vec<Grouped>>>()?;
    others.retain(|grouped| !episodes.contains(&grouped.episode));
    for mode in store.all::<FailureMode>() {
        let mut mode = mode?;
        let members = || others.iter().filter(|it| it.assignments.iter().any(|it| it.mode == mode.id));
        let is_structural = mode.centre.is_empty() && mode.name == mode.key;
        match members().next() {
            _ if !mode.founders.iter().any(|founder| episodes.contains(founder)) => {}
            Some(heir) if is_structural => {
                (mode.founders, mode.founder_key) = (vec![heir.episode.clone()], heir.split_key.clone())
            }
            _ => {
                members().try_for_each(|member| store.remove::<Grouped>(&member.episode))?;
                ids.insert(mode.id.to_string());
            }
        }
        mode.extent.examples.retain(|episode| !episodes.contains(episode));
        store.put(&mode)?;
    }
    Ok(())
}

/// Gives the rubrics that must go, by the same rule, and adds them and their words to `ids`.
fn forget_in_rubrics(
    store: &Store,
    episodes: &BTreeSet<EpisodeId>,
    ids: &mut BTreeSet<String>,
) -> Result<BTreeMap<RubricId, Rubric>> {
    let is_written = |it: &Criterion| matches!(it, Criterion::Question { .. } | Criterion::Custom { .. });
    let erased = |from: &mut Vec<EpisodeId>| from.extract_if(.., |it| episodes.contains(it)).count() > 0;
    let mut gone = BTreeMap::new();
    for rubric in store.all::<Rubric>() {
        let mut rubric = rubric?;
        let (was_seen, was_tried) = (erased(&mut rubric.drafted_from), erased(&mut rubric.tried_on));
        let written: Vec<_> = rubric.criteria.iter().filter(|it| is_written(it)).map(digest).collect();
        let is_unsupported = rubric.drafted_from.is_empty() && rubric.decided_at.is_none();
        if ids.contains(rubric.mode.as_ref()) || was_seen && (is_unsupported || !written.is_empty()) {
            ids.extend(written.into_iter().chain([rubric.id.to_string()]));
            gone.insert(rubric.id.clone(), rubric);
        } else if was_seen || was_tried {
            rubric.trials.retain(|trial| !(was_seen && is_written(&trial.criterion)));
            store.put(&rubric)?;
        }
    }
    Ok(gone)
}

/// A note may quote a plugin's or a server's complaint about an input, and then names that input. A plugin
/// may have been given more than the one that is named, so any note of a plugin's failure goes too.
fn forget_in_notes(store: &Store, ids: &BTreeSet<String>) -> Result<()> {
    for run in store.all::<Run>() {
        let run = run?;
        let mut words = run.note.split(|character: char| !character.is_alphanumeric() && character != '-');
        if words.any(|word| ids.contains(word)) || run.plugins.values().any(|activity| activity.failures > 0)
        {
            store.put(&Run { note: "this note was erased with an episode".into(), ..run })?;
        }
    }
    Ok(())
}
