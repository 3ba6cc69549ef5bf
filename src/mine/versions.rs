//! Tells from traffic when a team has changed its agent's prompt, tools or base model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::prompt_parts::parts;
use crate::model::*;
use crate::stats;
use crate::store::{self, Store};

/// A part is new once this many episodes all have it, and gone once none of them has.
const WINDOW: usize = 20;
/// They are taken from this many of the newest, with users in turns, so that one user's name is no template.
const RECENT: usize = 200;
/// A change counts once it has reached this many users, or all of them.
const FEWEST_USERS: usize = 5;

/// Brings the agent's version up to date with its newest episodes: the mined ones, and those that are `open`.
/// Gives the version if it is a new one.
pub(super) fn follow_version(
    store: &Store,
    agent: &str,
    open: &[&EpisodeId],
) -> store::Result<Option<Version>> {
    let recent = recent_episodes(store, agent, open)?;
    let calls = stats::in_turns(recent.iter().map(|episode| (user_of(episode), &episode.last_call)));
    let mut window = Vec::new();
    for call in calls.into_iter().take(WINDOW) {
        let Some(call) = store.archive().get::<Call>(call)? else { continue };
        let Some(Preamble { id, system, tools }) = store.archive().get(&call.preamble)? else { continue };
        window.push((id, parts(&call.setup, &system, &tools)));
    }
    let current = store.versions_of(agent)?.pop();
    let Some(next) = next_version(agent, current.as_ref(), &window) else { return Ok(None) };
    if current.as_ref().is_some_and(|it| it.parts != next.parts)
        && !has_reached_enough_users(store, agent, &recent)?
    {
        return Ok(None);
    }
    store.put(&next)?;
    Ok(current.filter(|current| current.number < next.number).and(Some(next)))
}

/// Newest first. What was imported counts as older than any traffic.
fn recent_episodes(store: &Store, agent: &str, open: &[&EpisodeId]) -> store::Result<Vec<Episode>> {
    let mut episodes = BTreeMap::new();
    for mined in store.mined_of(agent) {
        let mined = mined?;
        episodes.extend(
            own_episode(store, &mined.episode)?.map(|episode| (mined.episode, (Some(mined.at), episode))),
        );
        if episodes.len() == RECENT {
            break;
        }
    }
    for id in open {
        episodes.extend(own_episode(store, id)?.map(|episode| (episode.id.clone(), (None, episode))));
    }
    let mut episodes = Vec::from_iter(episodes.into_values());
    episodes.sort_by_key(|(at, episode)| Reverse((episode.last_call_at, *at, episode.last_call.bits())));
    Ok(episodes.into_iter().map(|(_, episode)| episode).take(RECENT).collect())
}

/// None for a sub-agent's or a side call, which has a prompt of its own.
fn own_episode(store: &Store, id: &EpisodeId) -> store::Result<Option<Episode>> {
    let is_own =
        |episode: &Episode| episode.parent.as_ref().is_none_or(|parent| parent.relation == Relation::Branch);
    Ok(store.archive().get(id)?.filter(is_own).filter(|episode| !episode.is_side_call))
}

fn has_reached_enough_users(store: &Store, agent: &str, recent: &[Episode]) -> store::Result<bool> {
    let reached = BTreeSet::from_iter(recent.iter().map(user_of));
    if reached.len() >= FEWEST_USERS {
        return Ok(true);
    }
    for mined in store.mined_of(agent) {
        if own_episode(store, &mined?.episode)?.is_some_and(|episode| !reached.contains(&user_of(&episode))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// An episode that names no user counts as one of its own.
fn user_of(episode: &Episode) -> u128 {
    episode.user_keys.first().map_or(episode.id.bits(), Id::bits)
}

/// The current version brought up to date, or a new one. The window has the newest episode first.
fn next_version(
    agent: &str,
    current: Option<&Version>,
    window: &[(PreambleId, BTreeSet<Part>)],
) -> Option<Version> {
    let in_all = window.iter().map(|(_, parts)| parts.clone()).reduce(|all, parts| &all & &parts)?;
    let version = |number: u32, change: String, parts: BTreeSet<Part>| {
        let exemplar = window.iter().find(|(_, own)| own.is_superset(&parts)).unwrap_or(&window[0]).0.clone();
        let since = current.filter(|it| it.number == number).map_or_else(chrono::Utc::now, |it| it.since);
        let is_provisional =
            number == 1 && window.len() < WINDOW && current.is_none_or(|it| it.is_provisional);
        let id = VersionId::of(&(agent, number));
        Version { id, agent: agent.into(), number, since, change, is_provisional, parts, exemplar }
    };
    let Some(current) = current.filter(|current| !current.is_provisional) else {
        return Some(version(1, "what it was first seen with".into(), in_all));
    };
    let kept = current.parts.iter().filter(|part| window.iter().any(|(_, parts)| parts.contains(part)));
    let parts: BTreeSet<_> = kept.cloned().chain(in_all).collect();
    Some(match parts == current.parts || window.len() < WINDOW {
        true => version(current.number, current.change.clone(), current.parts.clone()),
        false => version(current.number + 1, describe(&parts ^ &current.parts), parts),
    })
}

fn describe(changed: BTreeSet<Part>) -> String {
    let name = |part| match part {
        Part::Model { .. } => "another base model",
        Part::Tool { .. } => "other tools",
        Part::Sentence(_) => "another prompt",
    };
    let mut names: Vec<_> = changed.into_iter().map(name).collect();
    names.dedup();
    names.join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mine::prompt_parts::sentence_part;
    use crate::model::sentences;

    /// The number of the version after each of these windows of prompts, in which `{}` is a user's name.
    fn numbers(windows: &[&[(&str, usize)]]) -> Vec<u32> {
        let mut current = None;
        let next = |window: &&[(&str, usize)]| {
            let prompts = window.iter().flat_map(|(prompt, count)| std::iter::repeat_n(prompt, *count));
            let episode = |(user, prompt): (usize, &&str)| {
                let prompt = prompt.replace("{}", &format!("user {user}"));
                (PreambleId::of(&prompt), sentences(&prompt).map(sentence_part).collect())
            };
            current =
                next_version("agent", current.as_ref(), &Vec::from_iter(prompts.enumerate().map(episode)));
            current.as_ref().unwrap().number
        };
        windows.iter().map(next).collect()
    }

    #[test]
    fn what_is_filled_in_makes_no_version() {
        let days = [
            "Help {}. Today is Friday, 25 December 2026. It is 2026-12-25T10:00:07.\nBe brief.",
            "Help {}. Today is Saturday, 26 December 2026. It is 2026-12-26T09:30:00.\nBe brief.",
        ];
        assert_eq!(numbers(&[&[(days[0], 1)], &[(days[0], 20)], &[(days[1], 20)]]), [1, 1, 1]);
    }

    #[test]
    fn an_edit_makes_one_version_once_it_has_reached_all_the_traffic() {
        let old = "Help {}. Spend at most 50.";
        for new in ["Help {}. Spend at most 80.", "Help {}.", "Help {}. Spend at most 50. Be brief."] {
            let windows: [&[_]; 4] = [&[(old, 20)], &[(new, 19), (old, 1)], &[(new, 20)], &[(new, 20)]];
            assert_eq!(numbers(&windows), [1, 1, 2, 2], "{new}");
        }
    }
}
