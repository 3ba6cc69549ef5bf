//! What each call gave, in conversations that had changed nothing that bears on it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::call::{self, Call, Changes};
use crate::record::Kind;
use crate::thresholds::RELIABLE;

const MOST_BYTES: usize = 4 << 20;
/// How many results are searched for a record.
const MOST_SEARCHED: usize = 64;
/// A tool's habit counts as much as this many repeats of the call itself.
const HABIT_WEIGHT: f64 = 2.0;
/// A tool whose successes agree less often than this answers each user in their own way.
const PERSONAL_BELOW: f64 = 0.5;

/// ASCII's separators: before the entries that are no looks, before each entry, and after its key.
const PART: char = '\u{1d}';
const ENTRY: char = '\u{1e}';
const FIELD: char = '\u{1f}';

/// One text that is searched as it stands, since each action would otherwise parse all of it. An entry
/// is a call's key, `1` or `0` for whether the protocol marked an error, and the result.
#[derive(Default)]
pub struct Memory(pub String);

/// One call's commonest result, and how often a repeat of the call agreed with it.
pub struct Sighting<'a> {
    call: &'a Call,
    agreed: f64,
    repeats: f64,
}

/// For each tool, how often a call that worked gave the same result in another conversation.
pub struct Habits<'a>(BTreeMap<&'a str, (f64, f64)>);

impl<'a> Habits<'a> {
    pub fn of(sightings: &[Sighting<'a>]) -> Self {
        let mut habits: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
        let repeated = sightings.iter().filter(|it| it.repeats > 0.0 && !it.call.is_error);
        for Sighting { call, agreed, repeats } in repeated {
            let (steady, calls) = habits.entry(&call.tool).or_default();
            (*steady, *calls) = (*steady + agreed / repeats, *calls + 1.0);
        }
        Self(habits)
    }

    /// With no repeat to go by, a code is taken to mean the same to everyone, and a plain word is not.
    fn steadiness(&self, call: &Call) -> f64 {
        let has_code = || call.named.iter().any(|id| id.contains(|letter: char| letter.is_ascii_digit()));
        let habit = self.0.get(call.tool.as_str());
        habit.map_or_else(|| f64::from(has_code()), |(steady, calls)| steady / calls)
    }

    pub fn is_personal(&self, call: &Call) -> bool {
        self.steadiness(call) < PERSONAL_BELOW
    }
}

impl Memory {
    /// Keeps the results that would probably be the same again, the most often seen first.
    pub fn of(mut sightings: Vec<Sighting>, habits: &Habits) -> Self {
        sightings.retain(|Sighting { call, agreed, repeats }| {
            !habits.is_personal(call)
                && (agreed + HABIT_WEIGHT * habits.steadiness(call)) / (repeats + HABIT_WEIGHT) >= RELIABLE
                && !call.text.contains([PART, ENTRY, FIELD])
                && !call.tool.contains(char::is_control)
        });
        sightings.sort_by(|a, b| b.repeats.total_cmp(&a.repeats));
        let (mut looks, mut others) = (String::new(), String::new());
        for Sighting { call, .. } in sightings {
            let key = key(&call.tool, &call.arguments);
            let entry = format!("{ENTRY}{key}{FIELD}{}{}", u8::from(call.is_marked), call.text);
            if looks.len() + others.len() + entry.len() <= MOST_BYTES {
                if call.is_change || call.is_error { &mut others } else { &mut looks }.push_str(&entry);
            }
        }
        Self(format!("{looks}{PART}{others}"))
    }

    /// The text, and whether the protocol marked it as an error.
    pub fn result(&self, tool: &str, arguments: &Value) -> Option<(&str, bool)> {
        let (_, rest) = self.0.split_once(&format!("{ENTRY}{}{FIELD}", key(tool, arguments)))?;
        let (mark, text) = rest.split([ENTRY, PART]).next()?.split_at_checked(1)?;
        Some((text, mark == "1"))
    }

    pub fn record(&self, kind: &Kind, id: &str) -> Option<Value> {
        let showing = self.looks().split(ENTRY).filter(|entry| call::has_word(entry, id));
        let mut results = showing.take(MOST_SEARCHED).filter_map(|entry| entry.split_once(FIELD)?.1.get(1..));
        results.find_map(|text| kind.find(id, &call::parse(text)).cloned())
    }

    pub fn knows(&self, id: &str) -> bool {
        call::has_word(self.looks(), id)
    }

    /// The entries that show things as they stand before any change.
    fn looks(&self) -> &str {
        self.0.rsplit_once(PART).map_or("", |(looks, _)| looks)
    }
}

pub fn sightings(conversations: &[Vec<Call>]) -> Vec<Sighting<'_>> {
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
