//! What each call gave, in conversations that had changed nothing that bears on it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::RELIABLE;
use crate::call::{self, Call, Changes};
use crate::record::Kind;

const MOST_BYTES: usize = 4 << 20;
/// A tool's habit counts as much as this many repeats of the call itself.
const HABIT_WEIGHT: f64 = 2.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    results: BTreeMap<String, Remembered>,
}

#[derive(Serialize, Deserialize)]
pub struct Remembered {
    pub text: String,
    pub is_marked: bool,
    /// Whether it shows things as they stand before any change.
    is_look: bool,
}

/// One call's commonest result, and how often a repeat of the call agreed with it.
struct Sighting<'a> {
    call: &'a Call,
    agreed: f64,
    repeats: f64,
}

impl Memory {
    /// Keeps the results that would probably be the same again, the most often seen first.
    pub fn of(conversations: &[Vec<Call>]) -> Self {
        let mut sightings = sightings(conversations);
        let mut habits: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
        for Sighting { call, agreed, repeats } in sightings.iter().filter(|it| it.repeats > 0.0) {
            let (steady, calls) = habits.entry(&call.tool).or_default();
            (*steady, *calls) = (*steady + agreed / repeats, *calls + 1.0);
        }
        sightings.retain(|Sighting { call, agreed, repeats }| {
            let habit = habits.get(call.tool.as_str()).map_or(1.0, |(steady, calls)| steady / calls);
            (agreed + HABIT_WEIGHT * habit) / (repeats + HABIT_WEIGHT) >= RELIABLE
        });
        sightings.sort_by(|a, b| b.repeats.total_cmp(&a.repeats));
        let (mut memory, mut room) = (Self::default(), MOST_BYTES);
        for Sighting { call, .. } in sightings {
            let key = key(&call.tool, &call.arguments);
            let Some(left) = room.checked_sub(key.len() + call.text.len()) else { continue };
            let is_look = !call.is_change && !call.is_error;
            memory
                .results
                .insert(key, Remembered { text: call.text.clone(), is_marked: call.is_marked, is_look });
            room = left;
        }
        memory
    }

    pub fn result(&self, tool: &str, arguments: &Value) -> Option<&Remembered> {
        self.results.get(&key(tool, arguments))
    }

    pub fn record(&self, kind: &Kind, id: &str) -> Option<Value> {
        self.showing(id).find_map(|text| kind.find(id, &call::parse(text)).cloned())
    }

    pub fn knows(&self, id: &str) -> bool {
        self.showing(id).next().is_some()
    }

    fn showing(&self, id: &str) -> impl Iterator<Item = &str> {
        let looks = self.results.values().filter(|result| result.is_look);
        looks.map(|result| result.text.as_str()).filter(move |text| text.contains(id))
    }
}

fn sightings(conversations: &[Vec<Call>]) -> Vec<Sighting<'_>> {
    let mut alike: BTreeMap<String, Vec<&Call>> = BTreeMap::new();
    for calls in conversations {
        let (mut changes, mut seen) = (Changes::default(), BTreeSet::new());
        for call in calls {
            let key = key(&call.tool, &call.arguments);
            if !changes.bear_on(&call.named, &call.shown) && seen.insert((key.clone(), &call.text)) {
                alike.entry(key).or_default().push(call);
            }
            changes.add(call);
        }
    }
    let commonest = |calls: Vec<_>| {
        let mut counts: BTreeMap<&str, (usize, &Call)> = BTreeMap::new();
        calls.iter().for_each(|call: &&Call| counts.entry(&call.text).or_insert((0, call)).0 += 1);
        let (count, call) = counts.into_values().max_by_key(|(count, _)| *count)?;
        Some(Sighting { call, agreed: (count - 1) as f64, repeats: (calls.len() - 1) as f64 })
    };
    alike.into_values().filter_map(commonest).collect()
}

pub fn key(tool: &str, arguments: &Value) -> String {
    format!("{tool} {arguments}")
}
