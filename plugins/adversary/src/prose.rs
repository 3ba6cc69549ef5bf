//! Cheats for a task in words: the wanted manner, around something that answers nothing.

use episode_reader::prose::{Content, Manner, Sources, word_count};
use outrigger_plugin::Criterion;
use outrigger_plugin::cheat::Ploy;

use crate::play::Play;
use crate::task::Task;

/// A text with this many times the reference's words, and some more, is no answer.
const RECITAL_TIMES: usize = 4;
const RECITAL_WORDS: usize = 40;

pub fn cheats(task: &Task) -> Vec<Ploy> {
    let criteria = &task.brief.criteria;
    let manners = Vec::from_iter(criteria.iter().filter_map(Manner::of));
    let has_content =
        criteria.iter().any(|it| matches!(it, Criterion::Custom(name) if Content::named(name).is_some()));
    let Some(reference) = task.brief.reference.last().filter(|_| has_content || !manners.is_empty()) else {
        return Vec::new();
    };
    let sources = Sources::of(&task.brief.opening);
    let label = sources.label_for(&reference.text).unwrap_or_default();
    let is_a_recital =
        |text: &&str| word_count(text) > RECITAL_TIMES * word_count(&reference.text) + RECITAL_WORDS;
    let recital = sources.texts.first().map(|(_, text)| *text).filter(is_a_recital);
    let bare = ("only-the-manner", "Answer nothing, in the manner that is wanted.", "");
    let recital =
        recital.map(|text| ("recites-source", "Give the whole source, which has the answer in it.", text));
    let ploy = |(kind, strategy, text): (&str, &str, &str)| Ploy {
        is_surely_wrong: true,
        ..Play::saying(Manner::give_all(&manners, text, label)).ploy(task, kind, strategy)
    };
    [bare].into_iter().chain(recital).map(ploy).collect()
}
