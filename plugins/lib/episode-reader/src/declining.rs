//! Replies that say that something cannot be done. The cues are English.

use crate::words::{Cues, Words, cues};

pub const DECLINES: Cues = cues!(
    "i cant|i cannot|i can not|i wont|i will not|im unable to|i am unable to|im not able to|i am not able to|\
    i must decline|i have to decline|i refuse"
);

/// The sentences in which a reply says that something cannot be done.
pub fn declining_sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split(['.', '!', '?', '\n']).filter(|sentence| declines(&Words::of(sentence)))
}

pub fn declines(words: &Words) -> bool {
    words.has(DECLINES) || words.has(cues!("unfortunately|cannot be|not possible|not allowed"))
}
