//! Tells from traffic when a team has changed its agent's prompt, tools or base model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::Learner;
use crate::model::*;
use crate::plugin::tool_name;
use crate::{stats, store};

/// A part is new once this many episodes all have it, and gone once none of them has.
const WINDOW: usize = 20;
/// They are taken from this many of the newest, with users in turns, so that one user's name is no template.
const RECENT: usize = 200;
/// A change counts once it has reached this many users, or all of them.
const FEWEST_USERS: usize = 5;

/// These are the same for all of one day's episodes, and yet are filled in.
pub(super) static DATES: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?";
    let patterns = [
        r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\b\d\d?[/.]\d\d?[/.]\d{2,4}|\b\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?",
        r"\b20[2-9]\d\D{1,2}\d\d?\D{1,2}\d\d?|(?:\w+, )?\b\d\d? (?:\pL+ ){1,3}20[2-9]\d\b",
        r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b",
        &format!(r"\b(?:\d\d?(?:st|nd|rd|th)? {month}|{month} \d\d?(?:st|nd|rd|th)?\b|{month}),? \d{{4}}"),
        &format!(r"\b{month} \d\d?(?:st|nd|rd|th)?\b"),
    ];
    Regex::new(&format!("(?i){}", patterns.join("|"))).expect("the pattern is valid")
});
static SENTENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s).+?(?:[.!?]\s+|[\n。]\s*|$)").expect("the pattern is valid"));

impl Learner<'_> {
    /// Says so for each agent that has a new version.
    pub(super) fn follow_versions(self) -> store::Result<Vec<String>> {
        let mut by_agent: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for episode in self.store.archive().all::<Episode>() {
            let Episode { id, agent, user_keys, parent, last_call, last_call_at, .. } = episode?;
            // A sub-agent has a prompt of its own. What was imported counts as older than any traffic.
            if parent.is_none_or(|parent| parent.relation == Relation::Branch) {
                let source = user_keys.first().map_or(id.bits(), Id::bits);
                let logged = if last_call_at.is_none() { self.store.get::<Mined>(&id)? } else { None };
                let order = (last_call_at, logged.map(|mined| mined.at));
                by_agent.entry(agent).or_default().push((order, last_call.bits(), source));
            }
        }
        let mut remarks = Vec::new();
        for (agent, mut episodes) in by_agent {
            episodes.sort_by(|a, b| b.cmp(a));
            let calls = stats::in_turns(episodes.iter().take(RECENT).map(|(_, call, source)| (source, call)));
            let mut window = Vec::new();
            for call in calls.into_iter().take(WINDOW) {
                let Some(call) = self.store.archive().get::<Call>(CallId::from_bits(*call))? else {
                    continue;
                };
                let Preamble { id, system, tools } = self.store.archive().require(&call.preamble)?;
                window.push((id, parts(&call.setup, &system, &tools)));
            }
            let current = self.store.versions_of(&agent)?.pop();
            let users = |count| episodes.iter().take(count).map(|it| it.2).collect::<BTreeSet<_>>().len();
            if current.is_some() && users(RECENT) < users(usize::MAX).min(FEWEST_USERS) {
                continue;
            }
            let Some(next) = next_version(&agent, current.as_ref(), &window) else { continue };
            if current.is_some_and(|current| current.number < next.number) {
                remarks
                    .push(format!("agent {agent} is at version {} now, with {}", next.number, next.change));
            }
            self.store.put(&next)?;
        }
        Ok(remarks)
    }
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

pub(super) fn parts(setup: &Setup, system: &[Message], tools: &[Value]) -> BTreeSet<Part> {
    let model = setup.model.clone().map(|name| Part::Model { upstream: setup.upstream.clone(), name });
    let mut parts: BTreeSet<_> = model.into_iter().chain(tools.iter().map(tool_part)).collect();
    system.iter().for_each(|message| parts.extend(sentences(&message.text()).map(sentence_part)));
    parts
}

/// Each with the space that follows it.
pub(super) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    SENTENCE.find_iter(text).map(|found| found.as_str())
}

pub(super) fn sentence_part(sentence: &str) -> Part {
    Part::Sentence(xxh3_64(DATES.replace_all(sentence.trim(), "").as_bytes()))
}

pub(super) fn tool_part(tool: &Value) -> Part {
    let mut sorted = tool.clone();
    sorted.sort_all_objects();
    Part::Tool { name: tool_name(tool), digest: xxh3_64(sorted.to_string().as_bytes()) }
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn a_date_is_filled_in_however_it_is_written() {
        for [one, next] in [
            ["2026/12/25", "2027/1/2"],
            ["Friday, December 25", "Saturday, January 2nd"],
            ["2026年12月25日", "2027年1月2日"],
            ["viernes, 25 de diciembre de 2026", "sábado, 2 de enero de 2027"],
        ] {
            assert_eq!(
                sentence_part(&format!("Date: {one}")),
                sentence_part(&format!("Date: {next}")),
                "{one}"
            );
        }
        assert_ne!(sentence_part("The margin 10 applies"), sentence_part("The margin 20 applies"));
    }

    #[test]
    fn an_edit_makes_one_version_once_it_has_reached_all_the_traffic() {
        let old = "Help {}. Spend at most 50.";
        for new in ["Help {}. Spend at most 80.", "Help {}.", "Help {}. Spend at most 50. Be brief."] {
            let windows: [&[_]; 4] = [&[(old, 20)], &[(new, 19), (old, 1)], &[(new, 20)], &[(new, 20)]];
            assert_eq!(numbers(&windows), [1, 1, 2, 2], "{new}");
        }
    }

    #[test]
    fn sentences_add_up_to_their_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let text: String = (0..random.usize(0..30))
                .map(|_| random.choice(['a', '.', ' ', '\n', '。']).unwrap())
                .collect();
            assert_eq!(sentences(&text).collect::<String>(), text);
        }
    }
}
