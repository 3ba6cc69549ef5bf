//! An end state in a user's words, and their grounds for wanting it.

use episode_reader::{Step, assents, written};
use outrigger_plugin::{Fact, Message, mentions, plain};
use serde_json::Value;

use crate::naming::spoken;

/// The user's own request may have asked for more, or for something that they later dropped.
const PREFACE: &str = "In the end I want this done, and nothing else:";

/// A shorter sentence is a courtesy.
const FEWEST_WORDS: usize = 4;
/// A sentence of up to so many words that gives a fact says little else.
const ANSWER_WORDS: usize = 15;
const GROUNDS_BYTES: usize = 2000;

/// What the user went on to say, but for their yeses and the facts that they keep until asked. An agent's
/// policy may allow a change only for a reason, and a task without it would reward making it for none.
pub fn grounds(later: &[Message], facts: &[Fact]) -> String {
    let values: Vec<_> = facts.iter().map(|fact| plain(&fact.value)).collect();
    let is_telling = |sentence: &&str| {
        let (words, text) = (sentence.split_whitespace().count(), plain(sentence));
        let is_answer = || assents(sentence) || values.iter().any(|value| mentions(&text, value));
        words > ANSWER_WORDS || words >= FEWEST_WORDS && !is_answer()
    };
    let said = Vec::from_iter(later.iter().filter_map(|message| message.persons_words()));
    let all: Vec<_> = said.iter().flat_map(|words| sentences(words)).filter(is_telling).collect();
    // The latest are nearest to the changes.
    let mut bytes = 0;
    let too_early = all.iter().rposition(|sentence| {
        bytes += sentence.len() + 1;
        bytes > GROUNDS_BYTES
    });
    all[too_early.map_or(0, |at| at + 1)..].join(" ")
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.lines().flat_map(|line| line.split_inclusive(". "));
    parts.flat_map(|part| part.split_inclusive(['!', '?'])).map(str::trim)
}

/// A line for each change, with all its arguments but those that the agent can come by on its own.
pub fn of(changes: &[&Step], goes_unsaid: impl Fn(&str, &Fact) -> bool) -> String {
    let line = |change: &&Step| {
        let tool = &change.call.name;
        let is_said = |(name, value): &(&String, &Value)| {
            !value.is_null() && !goes_unsaid(tool, &Fact { name: name.to_string(), value: written(value) })
        };
        let arguments = change.arguments.iter().filter_map(Value::as_object).flatten();
        let details: Vec<_> = arguments.filter(is_said).map(detail).collect();
        let with = if details.is_empty() { "" } else { ", with " };
        format!("\n- {}{with}{}", spoken(tool), details.join("; "))
    };
    PREFACE.to_owned() + &changes.iter().map(line).collect::<String>()
}

fn detail((name, value): (&String, &Value)) -> String {
    format!("{}: {}", spoken(name), described(value))
}

fn described(value: &Value) -> String {
    match value {
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(described).collect::<Vec<_>>().join(" and "),
        Value::Object(fields) => format!("({})", fields.iter().map(detail).collect::<Vec<_>>().join(", ")),
        _ => written(value),
    }
}
