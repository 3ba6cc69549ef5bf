//! What stands in stored text for what was taken out of it.

use std::sync::LazyLock;

use regex::Regex;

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
