//! What stands in stored text for what was taken out of it.

use std::sync::LazyLock;

use regex::Regex;

use super::Message;

pub const MASK: &str = "[secret]";
pub const PSEUDONYM_LETTERS: usize = 12;

/// Each is written `[KIND:LETTERS]`.
pub fn pseudonyms_in(text: &str) -> impl Iterator<Item = &str> {
    static PSEUDONYM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"\[[A-Za-z0-9_-]+:[a-z]{{{PSEUDONYM_LETTERS}}}\]"))
            .expect("the pattern is valid")
    });
    PSEUDONYM.find_iter(text).map(|found| found.as_str())
}

/// Encrypted reasoning would give the model a secret that the text no longer has, and a rollout could quote it.
pub fn unsign_if_masked(history: &mut [Message]) {
    if history.iter().any(Message::is_signed)
        && serde_json::to_string(history).is_ok_and(|text| text.contains(MASK))
    {
        history.iter_mut().for_each(Message::unsign);
    }
}
