//! The words of a whole text, in any script, for comparing one text with another.

use std::hash::Hasher;

use rustc_hash::{FxHashSet, FxHasher};

use crate::words::is_unspaced;

/// Shorter words mostly hold a sentence together, and say nothing themselves.
const FEWEST_CONTENT_LETTERS: usize = 4;
/// So that a word's other forms match it.
const STEM_LETTERS: usize = 5;
/// A full stop after a shorter word is taken for an abbreviation's.
const FEWEST_LAST_LETTERS: usize = 3;

/// A word, a number with its separators, or one letter of a script that has no spaces.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
    /// Of its letters in lower case.
    pub hash: u64,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn has_digit(&self) -> bool {
        self.text.contains(char::is_numeric)
    }

    pub fn is_content(&self) -> bool {
        self.has_digit() || self.is_unspaced() || self.text.chars().count() >= FEWEST_CONTENT_LETTERS
    }

    fn is_unspaced(&self) -> bool {
        self.text.starts_with(is_unspaced)
    }
}

impl PartialEq for Token<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut push = |start: usize, end: usize| {
        let text = &text[start..end];
        tokens.push(Token { text, start, hash: hash_of(text.chars()) });
    };
    let mut start = None;
    for (at, letter) in text.char_indices() {
        let is_in_a_number = matches!(letter, '.' | ',')
            && text[..at].ends_with(char::is_numeric)
            && text[at + 1..].starts_with(char::is_numeric);
        if letter.is_alphanumeric() && !is_unspaced(letter) || is_in_a_number {
            start.get_or_insert(at);
            continue;
        }
        start.take().inspect(|start| push(*start, at));
        if is_unspaced(letter) {
            push(at, at + letter.len_utf8());
        }
    }
    start.inspect(|start| push(*start, text.len()));
    tokens
}

/// Where `run` stands in `text`. An empty one stands nowhere.
pub fn find_run(text: &[Token], run: &[Token]) -> Option<usize> {
    if run.is_empty() { None } else { text.windows(run.len()).position(|window| window == run) }
}

/// In a script with no spaces, two letters count as a word.
pub fn word_count(text: &str) -> usize {
    if text.is_ascii() {
        let words = text.as_bytes().split(|byte| char::from(*byte).is_whitespace());
        return words.filter(|word| word.iter().any(u8::is_ascii_alphanumeric)).count();
    }
    let is_spaced = |word: &&str| word.contains(|it: char| it.is_alphanumeric() && !is_unspaced(it));
    text.split_whitespace().filter(is_spaced).count() + text.matches(is_unspaced).count().div_ceil(2)
}

/// The beginnings of its words that say something. In a script with no spaces, they are its pairs of letters.
pub fn stems(text: &str) -> FxHashSet<u64> {
    let tokens = tokens(text);
    let stem = |(at, token): (usize, &Token)| match tokens.get(at + 1) {
        Some(next) if token.is_unspaced() && next.is_unspaced() => {
            Some(hash_of(token.text.chars().chain(next.text.chars())))
        }
        _ if token.is_unspaced() || !token.is_content() => None,
        _ if token.has_digit() => Some(hash_of(token.text.chars().filter(|it| it.is_alphanumeric()))),
        _ => Some(hash_of(token.text.chars().take(STEM_LETTERS))),
    };
    tokens.iter().enumerate().filter_map(stem).collect()
}

/// With its closing mark.
fn first_sentence(text: &str) -> &str {
    let ends_one = |(at, mark): &(usize, &str)| match *mark {
        "." => {
            let last_word = text[..*at].chars().rev().take_while(|it| !it.is_whitespace() && *it != '.');
            text[at + 1..].starts_with(char::is_whitespace)
                && last_word.take(FEWEST_LAST_LETTERS).count() == FEWEST_LAST_LETTERS
        }
        _ => true,
    };
    let end = text.match_indices(['.', '!', '?', '\n', '。', '！', '？', '।']).find(ends_one);
    end.map_or(text, |(at, mark)| &text[..at + mark.len()])
}

/// Its first sentence that says something, and does not only greet or lead up to the rest.
pub fn gist(text: &str) -> &str {
    let says_something = |it: &&str| stems(it).len() > 1 && !it.ends_with(['!', ':', '！', '：']);
    sentences(text).map(str::trim).find(says_something).unwrap_or(text)
}

/// Together they are the whole text.
pub fn sentences(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let sentence = Some(first_sentence(text)).filter(|it| !it.is_empty())?;
        text = &text[sentence.len()..];
        Some(sentence)
    })
}

fn hash_of(letters: impl Iterator<Item = char>) -> u64 {
    let mut hasher = FxHasher::default();
    letters.flat_map(char::to_lowercase).for_each(|letter| hasher.write_u32(letter.into()));
    hasher.finish()
}
