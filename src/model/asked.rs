//! What a user's message asks, apart from the material that comes with it.

use serde::{Deserialize, Serialize};

/// A longer line is material, and no request.
const MOST_ASK_BYTES: usize = 300;
const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];

/// What examples are found by.
pub struct Asked {
    /// The recent dialogue.
    pub dialogue: String,
    /// The request in the user's last message.
    pub ask: String,
}

/// The two kinds of request in words that can be told apart in any language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Asking {
    Question,
    Instruction,
}

impl Asking {
    pub fn of(ask: &str) -> Self {
        if ask.contains(QUESTION_MARKS) { Self::Question } else { Self::Instruction }
    }
}

/// A user's message in two parts.
pub struct SplitRequest<'a> {
    /// It may be empty.
    pub material: &'a str,
    /// The first line or the last, or else the whole.
    pub ask: &'a str,
    asks_first: bool,
}

impl<'a> SplitRequest<'a> {
    pub fn of(text: &'a str) -> Self {
        let text = text.trim();
        let whole = Self { material: "", ask: text, asks_first: false };
        let Some(((first, rest), (before, last))) = text.split_once('\n').zip(text.rsplit_once('\n')) else {
            return whole;
        };
        let fits = |line: &str, material: &str| line.len() <= MOST_ASK_BYTES.min(material.len());
        let only_first_asks = first.contains(QUESTION_MARKS) && !last.contains(QUESTION_MARKS);
        if fits(first, rest) && (only_first_asks || !fits(last, before)) {
            Self { material: rest.trim(), ask: first.trim(), asks_first: true }
        } else if fits(last, before) {
            Self { material: before.trim(), ask: last.trim(), asks_first: false }
        } else {
            whole
        }
    }

    /// Other parts, in the same order.
    pub fn in_order<T>(&self, material: T, ask: T) -> [T; 2] {
        if self.asks_first { [ask, material] } else { [material, ask] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ask_is_found_on_either_side_of_its_material() {
        let page = "The pool is heated.\nIt opens at nine, and shuts at dusk.";
        for text in [format!("{page}\n\nIs it warm?\n"), format!("Is it warm?\r\n{page}")] {
            let split = SplitRequest::of(&text);
            assert_eq!((split.material, split.ask), (page, "Is it warm?"));
            assert_eq!(split.in_order(split.material, split.ask)[0].chars().next(), text.chars().next());
        }
        assert_eq!(SplitRequest::of("Is it warm?").material, "");
        assert_eq!(
            ["Warm?", "暖かい？", "Heat it."].map(|ask| Asking::of(ask) == Asking::Question),
            [true, true, false]
        );
    }
}
