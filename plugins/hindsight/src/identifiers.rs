//! Fresh identifiers in the shape of real ones.

use std::collections::BTreeMap;

use episode_reader::{Step, is_date, is_identifier_key};
use outrigger_plugin::Fact;
use sha2::{Digest, Sha256};

use crate::arguments::given;
use crate::naming::names;

const LENGTHS: std::ops::RangeInclusive<usize> = 3..=80;
/// With so many digits, a value is a code and no word.
const CODE_DIGITS: usize = 3;
const DRAWS: u8 = 16;

/// Those among a step's values.
pub fn of(step: &Step) -> Vec<Fact> {
    given(step).into_iter().filter(|fact| is_identifier(&step.call.name, fact)).collect()
}

/// Whether an argument of this tool names a record. Other numbers may be sums, which must still add up.
pub fn is_identifier(tool: &str, Fact { name, value }: &Fact) -> bool {
    let is_label = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-#@.".contains(&byte));
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_code = digits >= CODE_DIGITS && value.contains(|letter: char| letter.is_ascii_uppercase());
    let is_tools_subject = digits == value.len() && names(tool, name);
    is_label
        && LENGTHS.contains(&value.len())
        && !is_date(value)
        && (is_identifier_key(name) || is_code || is_tools_subject)
}

/// Replaces whole identifiers in any text, whatever their letter case.
#[derive(Default)]
pub struct Renaming(BTreeMap<String, String>);

impl Renaming {
    pub fn of(old: &str, new: &str) -> Self {
        Self([(old.to_ascii_lowercase(), new.into())].into())
    }

    /// Gives it a name that is not in `taken`, a text in lower case. The name depends on the old one and
    /// not on the episode, so that like tasks from two episodes can still be told to be near-copies.
    pub fn add(&mut self, old: &str, taken: &str) -> Option<&str> {
        let is_free = |new: &String| {
            !taken.contains(&new.to_ascii_lowercase())
                && !new.eq_ignore_ascii_case(old)
                && !self.0.values().any(|other| other.eq_ignore_ascii_case(new))
        };
        let new = (0..DRAWS).filter_map(|draw| fresh(old, draw)).find(is_free)?;
        Some(self.0.entry(old.to_ascii_lowercase()).or_insert(new))
    }

    pub fn apply(&self, text: &str) -> String {
        let (lower, mut renamed, mut copied) = (text.to_ascii_lowercase(), String::new(), 0);
        for (start, _) in text.char_indices().filter(|(at, _)| is_start(text, *at)) {
            let rest = &lower[start..];
            // In reverse order, so that an identifier wins over its own prefix.
            let mut found = self.0.iter().rev().filter(|(old, _)| start >= copied && rest.starts_with(*old));
            if let Some((old, new)) = found.find(|(old, _)| is_end(text, start + old.len())) {
                renamed.extend([&text[copied..start], new]);
                copied = start + old.len();
            }
        }
        renamed + &text[copied..]
    }
}

fn is_start(text: &str, at: usize) -> bool {
    match text.as_bytes()[..at] {
        // JSON's escapes end a word.
        [.., b'\\', b'n' | b'r' | b't'] | [] => true,
        [.., digit, b'.'] if is_decimal(digit, text.as_bytes()[at]) => false,
        [.., before] => !before.is_ascii_alphanumeric(),
    }
}

fn is_end(text: &str, at: usize) -> bool {
    match text.as_bytes()[at..] {
        [] => true,
        [b'.', digit, ..] if is_decimal(text.as_bytes()[at - 1], digit) => false,
        [after, ..] => !after.is_ascii_alphanumeric(),
    }
}

fn is_decimal(before_point: u8, after_point: u8) -> bool {
    before_point.is_ascii_digit() && after_point.is_ascii_digit()
}

/// Draws the last part that is no word anew. Words and a prefix of letters say what kind of thing it is.
fn fresh(old: &str, draw: u8) -> Option<String> {
    let is_code = |part: &&str| {
        part.contains(|it: char| it.is_ascii_digit())
            || part.len() >= *LENGTHS.start() && part.bytes().all(|it| it.is_ascii_uppercase())
    };
    let part = old.rsplit(|it: char| !it.is_ascii_alphanumeric()).find(is_code)?;
    let number = part.trim_start_matches(|it: char| it.is_ascii_alphabetic());
    let is_prefixed = number.len() >= CODE_DIGITS && number.bytes().all(|it| it.is_ascii_digit());
    let part = if is_prefixed { number } else { part };
    let letters = if part.bytes().all(|it| it.is_ascii_hexdigit()) { 6 } else { 26 };
    let chance = Sha256::new().chain_update([draw]).chain_update(part).finalize();
    let drawn = part.bytes().zip(chance.iter().cycle()).enumerate().map(|(at, (byte, chance))| match byte {
        // A number in JSON cannot start with a zero.
        b'1'..=b'9' if at == 0 => b'1' + chance % 9,
        b'0'..=b'9' => b'0' + chance % 10,
        b'a'..=b'z' => b'a' + chance % letters,
        _ => b'A' + chance % letters,
    });
    let (before, after) = old.rsplit_once(part)?;
    Some(format!("{before}{}{after}", drawn.map(char::from).collect::<String>()))
}
