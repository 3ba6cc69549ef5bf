//! Makes a world from episodes.

use std::collections::{BTreeMap, BTreeSet};

use outrigger_plugin::Episode;
use outrigger_plugin::fit::Mismatch;
use serde_json::Value;

use crate::behaviour::{Behaviour, Case};
use crate::call::{self, Call, Changes, Past};
use crate::examples::Examples;
use crate::handover::Handover;
use crate::layout::Layout;
use crate::memory::{self, Habits, Memory};
use crate::record::{Kind, Subject};
use crate::thresholds::RELIABLE;
use crate::world::{Effect, Tool, World};
use crate::{errors, infer, rule};

/// These bound the work for each tool.
const MOST_CASES: usize = 96;
const MOST_REPEATS: usize = 4;
const MOST_LOOKED_BACK: usize = 200;
const LARGEST_CASE_BYTES: usize = 32 << 10;
/// A call that an earlier world got wrong is what a rule most needs to get right.
const MISMATCH_WEIGHT: f64 = 2.0;

pub fn world(mut episodes: Vec<Episode>, mismatches: &[Mismatch]) -> World {
    let examples = Examples::of(&episodes);
    episodes.iter_mut().for_each(|episode| examples.blank(&mut episode.messages));
    let conversations: Vec<_> = episodes.iter().map(call::all).collect();
    let mismatched: BTreeSet<_> = mismatches.iter().map(|it| (it.episode.as_str(), it.turn)).collect();
    let mut cases: BTreeMap<&str, Vec<Case>> = BTreeMap::new();
    for (episode, calls) in episodes.iter().zip(&conversations) {
        for (at, call) in calls.iter().enumerate().filter(|(_, call)| call.text.len() <= LARGEST_CASE_BYTES) {
            let calls = &calls[at.saturating_sub(MOST_LOOKED_BACK)..at];
            let past = Past { calls, messages: &episode.messages[..call.turn as usize], planted: &[] };
            let weight = if mismatched.contains(&(&episode.id, call.turn)) { MISMATCH_WEIGHT } else { 1.0 };
            cases.entry(&call.tool).or_default().push(Case { call, past, weight });
        }
    }
    let sightings = memory::sightings(&conversations);
    let habits = Habits::of(&sightings);
    let memory = Memory::of(sightings, &habits);
    let mut tools = BTreeMap::new();
    for family in families(&cases) {
        let errors = shared_errors(&family, &memory);
        for cases in family {
            tools.insert(cases[0].call.tool.clone(), tool(cases, errors.clone(), &habits, &memory));
        }
    }
    World {
        tools,
        effects: effects(cases.values().flatten()),
        handovers: Handover::all(&episodes),
        examples,
        memory,
    }
}

fn tool(cases: &[Case], errors: Vec<Behaviour>, habits: &Habits, memory: &Memory) -> Tool {
    let sample = varied(cases);
    let is_personal = sample.iter().all(|case| case.call.is_error || habits.is_personal(case.call));
    let read = infer::reads(&sample).into_iter().find_map(|read| read.subject).filter(|_| is_personal);
    Tool {
        behaviours: infer::learn(&sample, errors, memory),
        doubts: infer::doubts(&sample, memory),
        miss: read.and_then(|subject| errors::miss(cases, &subject.argument)),
        is_restless: is_restless(cases),
        layout: Layout::of(cases.iter().map(|case| case.call)),
    }
}

/// The cases of each tool, beside those of the tools that take the same arguments.
fn families<'a>(tools: &'a BTreeMap<&str, Vec<Case<'a>>>) -> impl Iterator<Item = Vec<&'a [Case<'a>]>> {
    let mut families: BTreeMap<BTreeSet<&str>, Vec<_>> = BTreeMap::new();
    for cases in tools.values() {
        let worked = cases.iter().filter(|case| !case.call.is_error);
        families.entry(worked.flat_map(|case| case.call.names()).collect()).or_default().push(&cases[..]);
    }
    families.into_values()
}

/// Errors are rare, and like tools refuse like arguments in one way, so they are learnt from all together.
fn shared_errors(family: &[&[Case]], memory: &Memory) -> Vec<Behaviour> {
    let (failed, worked): (Vec<_>, Vec<_>) = family.concat().into_iter().partition(|case| case.call.is_error);
    // A model tends to make up the same id each time, so repeats count. With more arguments, some
    // condition would fit one repeated call by chance.
    let (simple, others): (Vec<_>, Vec<_>) =
        varied(&failed).into_iter().partition(|it| it.call.named.len() <= 1);
    let mut staged = infer::stage(&[others, varied(&worked)].concat(), None);
    staged.extend(simple.into_iter().map(|case| (case, rule::scene(&case.call.arguments, None))));
    let mut errors = Vec::new();
    errors::learn(&mut errors, &staged, None, memory);
    errors
}

/// An even sample, in which no one call crowds out the others.
fn varied<'a>(cases: &[Case<'a>]) -> Vec<Case<'a>> {
    let (mut cases, mut counts) = (cases.to_vec(), BTreeMap::new());
    cases.retain(|Case { call, .. }| {
        let count = counts.entry((memory::key(&call.tool, &call.arguments), &call.text)).or_insert(0);
        *count += 1;
        *count <= MOST_REPEATS
    });
    cases.iter().step_by(cases.len().div_ceil(MOST_CASES).max(1)).copied().collect()
}

/// Whether a repeated call gets another result though nothing was changed, as with a clock or a poll.
fn is_restless(cases: &[Case]) -> bool {
    let is_same_again = |Case { call, past, .. }: &Case| {
        let at = past.calls.iter().rposition(|it| it.tool == call.tool && it.arguments == call.arguments)?;
        let is_undisturbed = !Changes::of(&past.calls[at..]).bear_on(&call.named, &past.calls[at].shown);
        is_undisturbed.then(|| past.calls[at].result == call.result)
    };
    let repeats: Vec<_> = cases.iter().filter_map(is_same_again).take(MOST_CASES).collect();
    (repeats.iter().filter(|is_same| **is_same).count() as f64) < RELIABLE * repeats.len() as f64
}

/// What changes do to records that their results do not show, learnt from a read on each side of one.
fn effects<'a>(cases: impl Iterator<Item = &'a Case<'a>>) -> Vec<Effect> {
    let mut seen: Vec<(&Call, Kind, Vec<_>)> = Vec::new();
    for Case { call, past, .. } in cases.filter(|case| !case.call.is_change && !case.call.is_error) {
        for subject in Subject::all(&call.arguments, &call.result).into_iter().take(MOST_REPEATS) {
            let Some(id) = subject.id(&call.arguments) else { continue };
            let (before, changes) = subject.kind.last_seen(&id, past.calls);
            let (Some(before), [change], Some(after)) =
                (before, &changes[..], subject.kind.find(&id, &call.result))
            else {
                continue;
            };
            let example = (rule::scene(&change.arguments, Some(before)), after);
            match seen.iter_mut().find(|(it, kind, _)| it.tool == change.tool && kind.is_like(&subject.kind))
            {
                Some((.., all)) if all.len() < MOST_CASES && !all.contains(&example) => all.push(example),
                Some(_) => {}
                None => seen.push((change, subject.kind, vec![example])),
            }
        }
    }
    let effect = |(change, kind, examples): (&Call, Kind, Vec<(Value, &Value)>)| {
        let examples: Vec<_> = examples.iter().map(|(scene, after)| (scene, *after)).collect();
        let rule = rule::induce(&examples).filter(|rule| !matches!(rule, rule::Rule::Constant(_)))?;
        let hits = examples.iter().filter(|(scene, after)| rule.gives(scene, after)).count();
        let is_reliable = hits > 1 && hits as f64 >= RELIABLE * examples.len() as f64;
        is_reliable.then(|| Effect { tool: change.tool.clone(), kind, rule })
    };
    seen.into_iter().filter_map(effect).collect()
}
