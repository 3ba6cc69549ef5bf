//! The passages that an episode's retrieval tools returned.

use episode_reader::{Step, lower_case_words, steps};
use outrigger_plugin::Episode;
use serde_json::Value;

use crate::passages::{self, Passage};
use crate::words::Words;

/// A bare `search` or `get` may well return a user's own records, which a model must not learn by heart.
const RETRIEVAL_WORDS: &str = "retrieve|retriever|retrieval|rag|kb|knowledge|knowledgebase|docs|documentation|\
    wiki|wikipedia|faq|faqs|article|articles|manual|handbook|passage|passages|help center|help centre";
const LEAST_WORDS: usize = 30;
/// In prose, at least this share of the characters are letters and spaces.
const LETTERS: f64 = 0.8;
const MOST_PASSAGES: usize = 8;

/// With no `tools`, a retrieval tool is told by its name.
pub fn passages(episode: &Episode, tools: Option<&[String]>, most_bytes: usize) -> Vec<Passage> {
    let retrieves = |step: &&Step| match tools {
        Some(tools) => tools.contains(&step.call.name),
        None => {
            let name = Words::of(&lower_case_words(&step.call.name).collect::<Vec<_>>().join(" "));
            name.hold_any(RETRIEVAL_WORDS)
        }
    };
    let mut found = Vec::new();
    for step in steps(episode).iter().filter(retrieves).filter(|step| step.failure.is_none()) {
        let result = serde_json::from_str(step.result_text()).unwrap_or_else(|_| step.result_text().into());
        for passage in prose(&result, "").flat_map(|(title, text)| passages::split(title, text, most_bytes)) {
            if found.len() == MOST_PASSAGES {
                return found;
            }
            if !found.contains(&passage) {
                found.push(passage);
            }
        }
    }
    found
}

/// Each long text in a result, with the `title` nearest to it.
fn prose<'a>(value: &'a Value, title: &'a str) -> Box<dyn Iterator<Item = (&'a str, &'a str)> + 'a> {
    let title = value["title"].as_str().unwrap_or(title);
    match value {
        Value::Object(fields) => Box::new(fields.values().flat_map(move |field| prose(field, title))),
        Value::Array(items) => Box::new(items.iter().flat_map(move |item| prose(item, title))),
        _ => Box::new(value.as_str().filter(|text| is_prose(text)).map(|text| (title, text)).into_iter()),
    }
}

fn is_prose(text: &str) -> bool {
    let letters = text.chars().filter(|it| it.is_alphabetic() || it.is_whitespace()).count();
    letters as f64 >= LETTERS * text.chars().count() as f64 && Words::of(text).count() >= LEAST_WORDS
}
