//! Text cut into the pieces that are each kept or replaced.

use std::sync::LazyLock;

use regex::Regex;

/// The largest number that may be a count or a day.
pub(super) const LARGEST_SMALL_NUMBER: u8 = 31;
/// Digits that are no further apart are parts of one number, such as a date or a telephone's.
const NUMBER_GAP: usize = 3;
/// A full stop after a capitalised word this short is taken for a title's or an initial's.
const LONGEST_TITLE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Case {
    Lower,
    /// With a capital, at the start of a sentence.
    Opening,
    /// With a capital, anywhere else.
    Capital,
}

#[derive(Debug, PartialEq)]
pub(super) enum Shape {
    Word(Case),
    /// A letter of a script with no spaces, with the pairs that it makes with its neighbours.
    Letter(Vec<String>),
    /// A small number by itself, or a part of a time of day. Those tell of nobody.
    Count,
    Digits,
    /// For e-mail or the web.
    Address,
    Mark,
}

pub(super) struct Piece<'a> {
    pub text: &'a str,
    pub shape: Shape,
    pub follows_a_stop: bool,
}

impl Piece<'_> {
    pub fn has_capital(&self) -> bool {
        matches!(self.shape, Shape::Word(Case::Opening | Case::Capital))
    }

    /// The same for each way to write it.
    pub fn key(&self) -> String {
        match self.shape {
            Shape::Count | Shape::Digits => format!("{:0>1}", self.text.trim_start_matches('0')),
            _ => self.text.to_lowercase(),
        }
    }
}

static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}";
    let address = r"[\w.+-]{0,64}(?:@|://|www\.)[\w./?=&%#:~+-]*[\w/]";
    let word = format!(r"[\p{{Alphabetic}}\p{{M}}--[{unspaced}]]+");
    Regex::new(&format!(r"({address})|(\p{{N}}+)|([{unspaced}])|({word})|(?s:.)"))
        .expect("the pattern is valid")
});

static DIGITS_AND_COLONS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d+(?::\d+)+").expect("the pattern is valid"));
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::00)?$").expect("the pattern is valid")
});

/// Together they are the whole text.
pub(super) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces: Vec<Piece> = Vec::new();
    let times = Vec::from_iter(DIGITS_AND_COLONS.find_iter(text).filter(|it| TIME.is_match(it.as_str())));
    let is_in_a_time = |place| {
        times.get(times.partition_point(|time| time.end() <= place)).is_some_and(|time| time.start() <= place)
    };
    for found in PIECE.captures_iter(text) {
        let whole = found.get_match();
        let before = &text[..whole.start()];
        let after = &text[whole.end()..];
        let own = whole.as_str();
        let shape = match (1..=4).find(|group| found.get(*group).is_some()) {
            Some(1) => Shape::Address,
            Some(2) if is_count(before, own, after) || is_in_a_time(whole.start()) => Shape::Count,
            Some(2) => Shape::Digits,
            Some(3) => {
                let first = before.chars().next_back().map(|letter| format!("{letter}{own}"));
                let second = after.chars().next().map(|letter| format!("{own}{letter}"));
                Shape::Letter(
                    first
                        .into_iter()
                        .chain(second)
                        .filter(|it| it.chars().all(char::is_alphabetic))
                        .collect(),
                )
            }
            Some(_) if !own.contains(char::is_uppercase) => Shape::Word(Case::Lower),
            Some(_) if opens_a_sentence(&pieces) => Shape::Word(Case::Opening),
            Some(_) => Shape::Word(Case::Capital),
            None => Shape::Mark,
        };
        pieces.push(Piece { text: own, shape, follows_a_stop: before.ends_with(". ") });
    }
    pieces
}

pub(super) fn is_small(digits: &str) -> bool {
    digits.len() <= 2 && digits.parse::<u8>().is_ok_and(|number| number <= LARGEST_SMALL_NUMBER)
}

fn is_count(before: &str, digits: &str, after: &str) -> bool {
    let near = before.chars().rev().take(NUMBER_GAP + 1).chain(after.chars().take(NUMBER_GAP + 1));
    let is_in_a_code = before.ends_with(|it: char| it.is_ascii_alphabetic() || "#-_".contains(it));
    is_small(digits) && !is_in_a_code && !near.into_iter().any(char::is_numeric)
}

fn opens_a_sentence(earlier: &[Piece]) -> bool {
    let mut earlier =
        earlier.iter().rev().skip_while(|piece| [" ", "\t", "\r", "\"", "¿", "¡"].contains(&piece.text));
    match earlier.next().map(|piece| piece.text) {
        None | Some("!" | "?" | "\n") => true,
        Some(".") => earlier.next().is_none_or(|word| {
            !word.text.starts_with(char::is_uppercase) || word.text.chars().count() > LONGEST_TITLE
        }),
        Some(_) => false,
    }
}
