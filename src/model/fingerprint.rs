//! What episodes are compared by, with none of their text.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{Message, ToolCall, digest, words};

/// Of the user's, and as many of the agent's.
const MOST_TERMS: usize = 192;
/// Of one message. The rest is pasted material.
const MOST_BYTES: usize = 4000;
const FEWEST_LETTERS: usize = 4;
/// Set in a term of the agent's.
const AGENTS: u16 = 1 << 15;
const MOST_LOOK_UPS: usize = 8;
const IDENTIFIER_BYTES: std::ops::RangeInclusive<usize> = 4..=80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Short hashes of its words and of the names of its calls, ascending. Many words share each.
    pub terms: Vec<u16>,
    /// A digest of each call that names one record, with its result. Two episodes that share one saw that record
    /// in the same state.
    pub look_ups: Vec<String>,
}

impl Fingerprint {
    pub fn of(messages: &[Message]) -> Self {
        let said = |role: &str| {
            let mut terms = BTreeSet::new();
            for message in messages.iter().filter(|it| it.role == role) {
                let text = message.text();
                let text = words(&text[..text.floor_char_boundary(MOST_BYTES)]);
                let own = text.split(' ').filter(|word| word.len() >= FEWEST_LETTERS || !word.is_ascii());
                let called = message.tool_calls.iter().map(|call| call.function.name.as_str());
                terms.extend(own.chain(called).map(|word| xxh3_64(word.as_bytes()) as u16 & !AGENTS));
            }
            // The lowest hashes are a sample that like texts draw alike.
            terms.into_iter().take(MOST_TERMS)
        };
        let look_ups = messages.iter().enumerate().flat_map(|(turn, reply)| {
            let results = messages[turn + 1..].iter().take_while(|it| it.role == "tool").map(Message::text);
            let answered = reply.tool_calls.iter().zip(results);
            answered.filter_map(|(call, result)| Some(digest(&(&call.function.name, record(call)?, result))))
        });
        Self {
            terms: said("user").chain(said("assistant").map(|term| term | AGENTS)).collect(),
            look_ups: Vec::from_iter(BTreeSet::from_iter(look_ups.take(MOST_LOOK_UPS))),
        }
    }

    /// The share of their users' words that both have.
    pub fn likeness_of_requests(&self, other: &Self) -> f64 {
        let [own, others] =
            [self, other].map(|it| &it.terms[..it.terms.partition_point(|term| *term < AGENTS)]);
        let shared = own.iter().filter(|term| others.binary_search(term).is_ok()).count();
        shared as f64 / (own.len() + others.len() - shared).max(1) as f64
    }
}

/// The call's only argument, if that is an identifier, and no date, path or sentence.
fn record(call: &ToolCall) -> Option<String> {
    let arguments: Map<String, Value> = serde_json::from_str(&call.function.arguments).ok()?;
    let value = arguments.values().next().filter(|_| arguments.len() == 1)?;
    let text = value.as_str().map(String::from).or_else(|| Some(value.as_u64()?.to_string()))?;
    let is_identifier = IDENTIFIER_BYTES.contains(&text.len())
        && text.contains(char::is_numeric)
        && !text.contains([' ', '\n', '/', ':'])
        && text.parse::<chrono::NaiveDate>().is_err();
    is_identifier.then_some(text)
}
