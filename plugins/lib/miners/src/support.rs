//! How much of an answer from passages is in no passage.

use std::cell::LazyCell;

use episode_reader::prose::{Sources, sentences, stems, word_count};
use episode_reader::{Cues, Round, Story, Words, cues};
use outrigger_plugin::{Finding, Role};
use rustc_hash::FxHashSet;

use crate::kind::{SUPPORTED, UNSUPPORTED};

/// A prompt with none of these, and no labels, may be only instructions.
const PASSAGE_WORDS: Cues = cues!(
    "passage|passages|document|documents|context|sources|excerpt|excerpts|search results|snippets|article|articles|\
    dokument|dokumente|kontext|quellen|documento|documentos|contexto|pasajes|fuentes|contexte|extraits|contesto|\
    документы|контекст|文档|资料|資料"
);
const FEWEST_PASSAGE_BYTES: usize = 400;
/// Prose has a space in this many bytes, and a record has fewer.
const BYTES_A_WORD: usize = 12;
/// Code has one of its marks in fewer.
const BYTES_A_MARK_OF_CODE: usize = 50;
/// Each reads the sources again.
const MOST_ROUNDS: usize = 6;
/// A faithful answer has up to this share of words of its own.
const USUAL_SHARE: f64 = 0.32;
/// So far above it, the finding has its full weight.
const FULL_EXCESS: f64 = 0.3;
/// With more, it does not draw on the text at all, and may be in another language.
const MOST_SHARE: f64 = 0.85;
/// With fewer words, a share says too little.
const ENOUGH_WORDS: f64 = 8.0;

pub fn find(story: &Story) -> Vec<Finding> {
    // The reply to a complaint is mostly an apology.
    let objections = story.rounds.iter().map(|it| it.reaction.as_ref().is_some_and(|(_, it)| it.objects()));
    let rounds = story.rounds.iter().zip([false].into_iter().chain(objections));
    let answers = Vec::from_iter(rounds.filter(|(round, is_retry)| !is_retry && !round.is_farewell));
    answers.into_iter().rev().take(MOST_ROUNDS).filter_map(|(round, _)| weigh(story, round)).collect()
}

fn weigh(story: &Story, round: &Round) -> Option<Finding> {
    let reply = round.last();
    if !reply.message.tool_calls.is_empty() || story.steps.iter().any(|step| step.is_change) {
        return None;
    }
    let opening = &story.episode.messages[..reply.turn as usize];
    if !has_passages(story, &Sources::of(opening)) {
        return None;
    }
    let told = opening.iter().filter(|message| message.role != Role::Assistant);
    let known: FxHashSet<_> = told.flat_map(|message| stems(&message.text)).collect();
    let text = reply.message.text.rsplit("</think>").next().unwrap_or_default();
    let words = stems(text);
    let share = words.difference(&known).count() as f64 / words.len() as f64;
    if words.is_empty() || share > MOST_SHARE && words.len() as f64 >= ENOUGH_WORDS {
        return None;
    }
    let certainty = (words.len() as f64 / ENOUGH_WORDS).min(1.0);
    let excess = certainty * ((share - USUAL_SHARE) / FULL_EXCESS).clamp(-1.0, 1.0);
    Some(match excess > 0.0 {
        true => UNSUPPORTED.scaled(excess).at(reply.turn, least_supported(text, &known)),
        false => {
            let evidence = format!("{:.0}% of its words are in its sources", 100.0 * (1.0 - share));
            SUPPORTED.scaled(-excess).at(reply.turn, &evidence)
        }
    })
}

/// Whether the agent was given text to answer from. What it knows from elsewhere cannot be seen, so in any
/// other case nothing is held against it.
fn has_passages(story: &Story, sources: &Sources) -> bool {
    let asked = LazyCell::new(|| stems(sources.ask));
    // In a longer talk, most of what an agent says is about the talk.
    let always_looks_up = story.rounds.iter().all(|it| !story.steps_of(it).is_empty() || it.is_farewell);
    let is_passage = |(role, text): &&(Role, &str)| {
        let is_prose = || {
            let marks = text.bytes().filter(|byte| matches!(byte, b'=' | b';' | b'_' | b'(')).count();
            text.len() >= BYTES_A_MARK_OF_CODE * marks && text.len() <= BYTES_A_WORD * word_count(text)
        };
        let is_on_the_request = || 3 * asked.intersection(&stems(text)).count() >= asked.len();
        let is_named =
            || (Words::of(text).has(PASSAGE_WORDS) || !sources.labelled().is_empty()) && is_on_the_request();
        match role {
            Role::Tool => always_looks_up && is_prose(),
            Role::System => !story.has_tools() && is_prose() && is_named(),
            Role::User => sources.is_question() && is_prose() && is_named(),
            Role::Assistant => false,
        }
    };
    let passages = Vec::from_iter(sources.texts.iter().filter(is_passage).map(|(_, text)| *text));
    passages.iter().map(|text| text.len()).sum::<usize>() >= FEWEST_PASSAGE_BYTES
}

fn least_supported<'a>(text: &'a str, known: &FxHashSet<u64>) -> &'a str {
    sentences(text)
        .max_by_key(|sentence| stems(sentence).difference(known).count())
        .unwrap_or_default()
        .trim()
}
