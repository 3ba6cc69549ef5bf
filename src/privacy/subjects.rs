//! Finds what a request to forget names.

use std::collections::BTreeSet;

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
    Ok(!episodes_of(store, keys, &store.task_heads()?)?.is_empty())
}

/// With their branches and sub-agents, and with those that live on only in what was derived from them.
pub(super) fn episodes_of(
    store: &Store,
    subjects: &BTreeSet<String>,
    tasks: &TaskHeads,
) -> Result<BTreeSet<EpisodeId>> {
    let mut episodes = BTreeSet::new();
    let mut children = Vec::new();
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
    for mined in store.parts_of::<Mined, MinedOwners>() {
        let MinedOwners { episode, user_keys } = mined?;
        consider(episode, &user_keys);
    }
    for task in &tasks.0 {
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
