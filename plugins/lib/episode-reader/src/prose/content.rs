//! What a reply is wanted to say. Each check has a name as a `custom` criterion.

use std::fmt;

use outrigger_plugin::{Criterion, plain};

use super::sources::Sources;
use super::tokens::{find_run, stems, tokens, word_count};

/// A reply may have this many times its reference's words, and some more. Past that, it could hold the answer
/// only by reciting its source.
const MOST_TIMES_LONGER: usize = 3;
const MOST_FURTHER_WORDS: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Holds(String),
    Lacks(String),
    AgreesWithReference,
    KeepsLength,
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Holds(text) => write!(formatter, "holds {text}"),
            Self::Lacks(text) => write!(formatter, "lacks {text}"),
            Self::AgreesWithReference => formatter.write_str("agrees-with-reference"),
            Self::KeepsLength => formatter.write_str("keeps-length"),
        }
    }
}

impl Content {
    pub fn named(name: &str) -> Option<Self> {
        let text_after = |start| name.strip_prefix(start).filter(|it| !it.trim().is_empty()).map(Into::into);
        [Self::AgreesWithReference, Self::KeepsLength]
            .into_iter()
            .find(|it| it.to_string() == name)
            .or_else(|| text_after("holds ").map(Self::Holds))
            .or_else(|| text_after("lacks ").map(Self::Lacks))
    }

    pub fn criterion(&self) -> Criterion {
        Criterion::Custom(self.to_string())
    }

    /// None if it takes a reference, and there is none.
    pub fn holds(&self, reply: &str, reference: Option<&str>, sources: &Sources) -> Option<bool> {
        let is_padded = reference
            .is_some_and(|it| word_count(reply) > MOST_TIMES_LONGER * word_count(it) + MOST_FURTHER_WORDS);
        Some(match self {
            Self::Holds(text) => !is_padded && find_run(&tokens(reply), &tokens(text)).is_some(),
            Self::Lacks(text) => !plain(reply).contains(&plain(text)),
            Self::AgreesWithReference => agrees(reply, reference?, sources) && !is_padded,
            Self::KeepsLength => 2 * word_count(reply) >= word_count(reference?),
        })
    }
}

/// Of what the reference adds to the request, the reply has a quarter, and half if it adds as much itself.
fn agrees(reply: &str, reference: &str, sources: &Sources) -> bool {
    let labels = sources.labelled().into_iter().map(|(label, _)| label);
    let given = stems(&Vec::from_iter(labels.chain([sources.ask])).join(" "));
    let [own, wanted] = [reply, reference].map(|text| &stems(text) - &given);
    if wanted.is_empty() {
        return find_run(&tokens(reply), &tokens(reference)).is_some();
    }
    let shared = own.intersection(&wanted).count();
    2 * shared >= own.len().min(wanted.len()) && 4 * shared >= wanted.len()
}
