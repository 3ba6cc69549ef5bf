//! Finds what a request to forget names.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::thread;

use crate::model::*;
use crate::record::Recorder;
use crate::store::{MinedOwners, Record, Result, Store, StoreError, TaskHeads};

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
    let name = name.trim_start_matches("./");
    let mut ids = BTreeSet::new();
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
    Ok(!episodes_of(store, keys)?.0.is_empty())
}

/// With their branches and sub-agents, and with those that live on only in what was derived from them.
/// Also gives the tasks that it looked through.
pub(super) fn episodes_of(
    store: &Store,
    subjects: &BTreeSet<String>,
) -> Result<(BTreeSet<EpisodeId>, TaskHeads)> {
    // Reading what was mined takes as long as all the rest.
    thread::scope(|scope| {
        let mined = thread::Builder::new().spawn_scoped(scope, || mined_episodes_of(store, subjects))?;
        let tasks = store.task_heads()?;
        let mined = || mined.join().unwrap_or_else(|panic| resume_unwind(panic));
        Ok((with_families(store, subjects, &tasks, mined)?, tasks))
    })
}

fn is_theirs(subjects: &BTreeSet<String>, episode: &EpisodeId, users: &[UserKey]) -> bool {
    users.iter().map(AsRef::as_ref).chain([episode.as_ref()]).any(|name| subjects.contains(name))
}

fn mined_episodes_of(store: &Store, subjects: &BTreeSet<String>) -> Result<Vec<EpisodeId>> {
    let mut episodes = Vec::new();
    for mined in store.parts_of::<Mined, MinedOwners>() {
        let MinedOwners { episode, user_keys } = mined?;
        episodes.extend(is_theirs(subjects, &episode, &user_keys).then_some(episode));
    }
    Ok(episodes)
}

fn with_families(
    store: &Store,
    subjects: &BTreeSet<String>,
    tasks: &TaskHeads,
    mined: impl FnOnce() -> Result<Vec<EpisodeId>>,
) -> Result<BTreeSet<EpisodeId>> {
    let mut episodes = BTreeSet::new();
    let mut children = Vec::new();
    for episode in store.archive().all::<Episode>() {
        let Episode { id, parent, user, mut user_keys, .. } = episode?;
        user_keys.extend(user.as_deref().map(UserKey::named));
        children.extend(parent.map(|parent| (id.clone(), parent.episode)));
        episodes.extend(is_theirs(subjects, &id, &user_keys).then_some(id));
    }
    for task in &tasks.0 {
        episodes.extend(EpisodeId::parse(&task.source).filter(|id| is_theirs(subjects, id, &task.user_keys)));
    }
    episodes.extend(mined()?);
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
