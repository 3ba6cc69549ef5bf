//! Which tools and arguments a text names.

use std::collections::{BTreeMap, BTreeSet};

use episode_reader::lower_case_words;
use outrigger_plugin::Episode;

/// "Don't" is read as "don" and "t".
const NEGATIONS: [&str; 9] = ["no", "not", "t", "dont", "didnt", "never", "without", "instead", "rather"];

/// For each tool, the words that only its name has.
pub struct Names<'a>(BTreeMap<&'a str, BTreeSet<String>>);

impl<'a> Names<'a> {
    /// Where a log kept no tools, those that were called stand for them.
    pub fn of(episode: &'a Episode) -> Self {
        let calls = episode.messages.iter().flat_map(|message| &message.tool_calls);
        let called = calls.filter(|_| episode.tools.is_empty()).map(|call| &call.name);
        let names = episode.tools.iter().map(|tool| &tool.name).chain(called);
        let mut names: BTreeMap<_, _> = names.map(|name| (name.as_str(), words(name))).collect();
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for word in names.values().flatten() {
            *counts.entry(word.clone()).or_default() += 1;
        }
        names.values_mut().for_each(|words| words.retain(|word| counts[word] == 1));
        names.retain(|_, words| !words.is_empty());
        Self(names)
    }

    /// The tools whose own words all stand in one clause that has no negation.
    pub fn asked_for(&self, text: &str) -> Vec<&'a str> {
        let mut clauses: Vec<_> = text.split(['.', ',', ';', '!', '?', '\n']).map(words).collect();
        clauses.retain(|clause| !NEGATIONS.iter().any(|word| clause.contains(*word)));
        let named = self.0.iter().filter(|(_, own)| clauses.iter().any(|clause| own.is_subset(clause)));
        named.map(|(name, _)| *name).collect()
    }

    /// Whether each of the tool's own words starts a word of the text, as "lock" does "locked".
    pub fn is_about(&self, tool: &str, text: &str) -> bool {
        let said = words(text);
        let is_said = |own: &String| said.iter().any(|word| word.starts_with(own.trim_end_matches('s')));
        self.0.get(tool).is_some_and(|own| own.iter().all(is_said))
    }
}

/// Whether the text has each word of an argument's name.
pub fn names(text: &str, name: &str) -> bool {
    words(name).is_subset(&words(text))
}

/// `roomNumber` or `room_number` as "room number".
pub fn spoken(name: &str) -> String {
    lower_case_words(name).collect::<Vec<_>>().join(" ")
}

fn words(text: &str) -> BTreeSet<String> {
    lower_case_words(text).collect()
}
