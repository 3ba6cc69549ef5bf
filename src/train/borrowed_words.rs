//! What a rewrite of the system prompt must not take from users.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::pieces::{Case, Piece, Shape, pieces};
use crate::model::{ANCHOR_SOURCE, Prompt, Task, words};

const RUN_WORDS: usize = 8;

/// A shorter number is likelier to be a limit or a price than someone's.
const ID_CHARS: usize = 4;

/// What this many sources have said is nobody's own.
const COMMON_SOURCES: usize = 3;

/// Something that a rewrite adds, and would show to all: a run of words or a name from one or two users, or a
/// number or an e-mail address that is not common. A URL is not recognised. The reflector also reads the
/// worlds' answers, which may quote anyone.
pub(super) fn borrowed_words(prompt: &Prompt, seed: &Prompt, tasks: &[Task]) -> Option<String> {
    let added = &telling_words(&prompt.texts()[1]) - &telling_words(&seed.texts().join("\n"));
    let ids = added.iter().filter(|words| !words.contains(' '));
    let mut sources: BTreeMap<_, BTreeSet<_>> = ids.map(|id| (id.clone(), BTreeSet::new())).collect();
    for task in tasks {
        for found in texts(task).flat_map(|text| &telling_words(&text) & &added) {
            sources.entry(found).or_default().extend(user_of(task));
        }
    }
    let rare = sources.into_iter().find(|(_, sources)| sources.len() < COMMON_SOURCES);
    rare.map(|(found, _)| found).or_else(|| borrowed_name(prompt, seed, tasks))
}

/// A word that the rewrite adds with a capital, which a task has with one within a sentence, and few have at all.
fn borrowed_name(prompt: &Prompt, seed: &Prompt, tasks: &[Task]) -> Option<String> {
    let keys = |text: &str, is_wanted: fn(&Piece) -> bool| {
        BTreeSet::from_iter(pieces(text).iter().filter(|piece| is_wanted(piece)).map(Piece::key))
    };
    let has_capital = |piece: &Piece| piece.has_capital();
    let added = &keys(&prompt.texts()[1], has_capital) - &keys(&seed.texts().join("\n"), has_capital);
    let mut names = BTreeSet::new();
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    for task in tasks {
        let text = Vec::from_iter(texts(task)).join("\n");
        names.extend(&keys(&text, |piece| piece.shape == Shape::Word(Case::Capital)) & &added);
        for key in &keys(&(text + "\n" + &json!(task.tools).to_string()), |_| true) & &added {
            sources.entry(key).or_default().extend(user_of(task));
        }
    }
    names.into_iter().find(|name| sources.get(name).is_none_or(|it| it.len() < COMMON_SOURCES))
}

/// An anchor may quote a user, and is none.
fn user_of(task: &Task) -> Option<&String> {
    (!task.source.starts_with(ANCHOR_SOURCE)).then_some(&task.side.split_key)
}

fn texts(task: &Task) -> impl Iterator<Item = String> {
    let messages = task.opening.iter().chain(&task.reference).chain(&task.planted);
    messages
        .flat_map(|it| it.tool_calls.iter().map(|call| call.function.arguments.clone()).chain([it.text()]))
}

fn telling_words(text: &str) -> BTreeSet<String> {
    let plain = words(text);
    let plain: Vec<_> = plain.split_whitespace().collect();
    let ids = plain
        .iter()
        .filter(|word| word.len() >= ID_CHARS && word.contains(char::is_numeric))
        .map(|it| (*it).into());
    let is_in_address = |it: char| it.is_alphanumeric() || "@._-+".contains(it);
    let addresses = text.split(|it| !is_in_address(it)).filter(|word| word.contains('@'));
    let addresses = addresses.map(|address| address.trim_end_matches('.').to_lowercase());
    plain.windows(RUN_WORDS).map(|run| run.join(" ")).chain(ids).chain(addresses).collect()
}
