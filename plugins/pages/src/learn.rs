//! Makes a site from episodes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use outrigger_plugin::{Episode, Message};

use crate::action::{self, Action, Kind};
use crate::browser::{self, Key, Step};
use crate::site::{Learnt, Site};
use crate::{page, template};

const MOST_BYTES: usize = 4 << 20;
const MOST_KEYS: usize = 20_000;
const LARGEST_RESULT_BYTES: usize = 256 << 10;
/// For each key, how many results vote, and how many of them suggest a template.
const MOST_VOTERS: usize = 32;
const SUGGESTERS: usize = 3;
/// The share of them that a template must give.
const RELIABLE: f64 = 0.9;
/// Words in the names of browsing tools that may neither show a page nor name an element.
const BROWSING: [&str; 8] = ["browser", "navigate", "goto", "url", "back", "forward", "scroll", "press"];

struct Sighting<'a> {
    step: Step,
    result: &'a Message,
    essence: String,
    is_page: bool,
}

/// None for an agent that does not browse.
pub fn site(episodes: &[Episode]) -> Option<Site> {
    let mut site = Site { tools: tools(episodes)?, ..Site::default() };
    let steps = episodes.iter().flat_map(|episode| browser::follow(episode, &site.tools).0);
    let sightings =
        steps.filter(|(_, result)| result.text.len() <= LARGEST_RESULT_BYTES).map(|(step, result)| {
            let is_page = page::address(&result.text).is_some();
            Sighting { step, result, essence: page::essence(&result.text), is_page }
        });
    let sightings: Vec<_> = sightings.collect();
    site.numbers_documents =
        sightings.iter().any(|it| page::document(&it.result.text).is_some_and(|it| it > 0));
    site.tools.retain(|tool| !action::has_word(tool, &["screenshot"]));

    let mut filed: BTreeMap<u64, Vec<(&Key, &Sighting)>> = BTreeMap::new();
    for sighting in &sightings {
        sighting.step.keys.iter().for_each(|key| filed.entry(key.digest).or_default().push((key, sighting)));
    }
    let mut filed: Vec<_> = filed.into_values().filter(|those| is_enough(those)).collect();
    filed.sort_by_key(|those| Reverse(those.len()));
    let mut kept: BTreeMap<(String, bool), usize> = BTreeMap::new();
    for those in filed.into_iter().take(MOST_KEYS) {
        let key = those[0].0;
        let voters: Vec<_> =
            those.iter().step_by(those.len().div_ceil(MOST_VOTERS)).map(|(_, it)| *it).collect();
        let result = agreed(&voters, key.is_general).and_then(|(essence, winner)| {
            let known = (essence, winner.result.is_error);
            let at = kept.get(&known).copied().or_else(|| keep(&mut site, winner, key.is_general))?;
            Some(*kept.entry(known).or_insert(at))
        });
        site.steps.insert(key.digest, result);
    }
    Some(site)
}

/// Those that mostly show a page or name one of its elements. None unless some call does each.
fn tools(episodes: &[Episode]) -> Option<BTreeSet<String>> {
    let (mut votes, mut is_browsing) = (BTreeMap::<&str, i64>::new(), false);
    for episode in episodes {
        let mut elements = None;
        for step in episode_reader::steps(episode) {
            let action = Action::of(step.call, elements.as_ref());
            let names_one = action.is_some_and(|it| it.handle.is_some() && it.kind != Kind::Miss);
            let shown = page::address(step.result_text()).map(|_| page::elements(step.result_text()));
            let shown = shown.filter(|elements| !elements.is_empty());
            *votes.entry(&step.call.name).or_default() += if names_one || shown.is_some() { 1 } else { -1 };
            is_browsing |= names_one;
            elements = shown.or(elements);
        }
    }
    votes.retain(|tool, votes| *votes >= 0 || action::has_word(tool, &BROWSING));
    is_browsing.then(|| votes.into_keys().map(Into::into).collect())
}

fn is_enough(those: &[(&Key, &Sighting)]) -> bool {
    let cases: BTreeSet<_> = those.iter().map(|(key, _)| key.case).collect();
    cases.len() >= those[0].0.fewest_cases && !those.iter().any(|(key, it)| key.is_pageless && it.is_page)
}

/// The template of the essence that nearly all of them have, and one that has it.
fn agreed<'a>(voters: &[&'a Sighting<'a>], is_general: bool) -> Option<(String, &'a Sighting<'a>)> {
    // One page may hold a typed word by chance, so several are tried.
    voters.iter().step_by(voters.len().div_ceil(SUGGESTERS)).find_map(|suggester| {
        let blanked =
            template::blank(&suggester.essence, &suggester.step.fillings(is_general, suggester.is_page));
        let gives = |it: &&&Sighting| {
            template::fill(&blanked, &it.step.fillings(true, false)).as_ref() == Some(&it.essence)
        };
        (voters.iter().filter(gives).count() as f64 >= RELIABLE * voters.len() as f64)
            .then_some((blanked, *suggester))
    })
}

/// Gives its number, if there is room for it.
fn keep(site: &mut Site, sighting: &Sighting, is_general: bool) -> Option<usize> {
    let blanked =
        template::blank(&sighting.result.text, &sighting.step.fillings(is_general, sighting.is_page));
    let text =
        Some(site.texts.len()..site.texts.len() + blanked.len()).filter(|text| text.end <= MOST_BYTES)?;
    site.texts += &blanked;
    site.results.push(Learnt { text, is_marked: sighting.result.is_error });
    Some(site.results.len() - 1)
}
