//! The fact that a complaint quotes from a source.

use std::ops::Range;

use outrigger_plugin::Role;

use super::sources::Sources;
use super::tokens::{Token, find_run, tokens};
use crate::words::{Cues, Words, cues};

/// A complaint that gives no fact ends in such a word, which a source may have too.
const VERDICTS: Cues = cues!(
    "right|correct|true|wrong|meant|asked|wanted|said|says|please|again|that|this|question|answer|richtig|falsch|\
    nicht|gemeint|meinte|bitte|einmal|correcto|cierto|favor|decir|vrai|faux|这样|样的|意思|正确"
);
/// What follows one of these is the request again, and not its answer.
const CLARIFYING: Cues = cues!(
    "i meant|i mean|i asked|asking about|look at|ich meinte|ich meine|gefragt|me refiero|quise decir|问的"
);
/// These lead up to a fact, in the complaint as in its source.
const LINKS: [&str; 19] = [
    "is", "are", "was", "were", "be", "has", "have", "ist", "sind", "war", "steht", "es", "son", "fue",
    "est", "sont", "是", "为", "该",
];
/// In letters. A name, a number, and the last words of a message are likelier to be its point.
const TELLING_BONUS: usize = 8;

/// The most telling run of the message's words that a source has and the reply lacks, as the source writes it.
pub(super) fn quoted_fact(sources: &Sources, reply: &str, message: &str) -> Option<String> {
    if Words::of(message).has(CLARIFYING) {
        return None;
    }
    let (said, replied) = (tokens(message), tokens(reply));
    let mut found = Vec::new();
    // A prompt's own words, such as "page", are in complaints too.
    let has_others = sources.texts.iter().any(|(role, _)| *role != Role::System);
    for (role, text) in sources.texts.iter().filter(|(role, _)| !has_others || *role != Role::System) {
        let own = tokens(text);
        for (run, at) in shared_runs(&said, &own) {
            let words = &said[run.clone()];
            let is_named =
                |it: &Token| it.text.starts_with(char::is_uppercase) && !opens_a_sentence(message, it);
            let is_marked = words.iter().any(|it| it.has_digit() || is_named(it));
            let is_last = run.end == said.len();
            // Plain words that a tool's result has may as well say where to look next.
            let is_telling = is_marked || *role != Role::Tool && is_a_phrase(message, &said, run.clone());
            if is_telling && find_run(&replied, words).is_none() {
                let letters: usize = words.iter().map(|it| it.text.chars().count()).sum();
                let written = with_its_marks(text, own[at].start..own[at + run.len() - 1].end());
                found.push((
                    letters + TELLING_BONUS * (usize::from(is_marked) + usize::from(is_last)),
                    written,
                ));
            }
        }
    }
    // A few plain words in the middle of a message may be in a source by chance.
    let best =
        found.into_iter().rev().max_by_key(|(score, _)| *score).filter(|(score, _)| *score > TELLING_BONUS);
    best.map(|(_, written)| written.into())
}

/// Whether words that are no name and no number may still be the fact. Something must lead up to them.
fn is_a_phrase(message: &str, said: &[Token], run: Range<usize>) -> bool {
    let words = &said[run.clone()];
    let letters: usize = words.iter().map(|it| it.text.chars().count()).sum();
    let written = Words::of(&message[words[0].start..words[words.len() - 1].end()]);
    run.start > 0
        && letters > 1
        && (run.end == said.len() || run.len() > 1)
        && words.iter().any(Token::is_content)
        && !written.list.last().is_some_and(|last| last.is(VERDICTS))
}

/// For each word of `said`, the longest run from it that `source` has, and where.
fn shared_runs(said: &[Token], source: &[Token]) -> Vec<(Range<usize>, usize)> {
    let longest = |start: usize| {
        let length = |at: usize| said[start..].iter().zip(&source[at..]).take_while(|(a, b)| a == b).count();
        let at = (0..source.len()).rev().max_by_key(|at| length(*at)).filter(|at| length(*at) > 0)?;
        Some((start..start + length(at), at))
    };
    (0..said.len()).filter(|start| !LINKS.contains(&said[*start].text)).filter_map(longest).collect()
}

fn opens_a_sentence(message: &str, token: &Token) -> bool {
    let before = message[..token.start].trim_end();
    before.is_empty() || before.ends_with(['.', '!', '?'])
}

/// With a sign of currency before it, and a percent sign or the bracket that it needs after it.
fn with_its_marks(text: &str, span: Range<usize>) -> &str {
    let start = text[..span.start].trim_end_matches(['$', '£', '€', '¥']).len();
    let is_open = text[span.clone()].matches('(').count() > text[span.clone()].matches(')').count();
    let after = text[span.end..].trim_start_matches(|mark| mark == '%' || is_open && mark == ')');
    &text[start..text.len() - after.len()]
}
