//! Text as words and as sentences, so that texts can be compared.

use std::sync::LazyLock;

use regex::Regex;

static SENTENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s).+?(?:[.!?]\s+|[\n。]\s*|$)").expect("the pattern is valid"));

/// Each with the space that follows it.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    SENTENCE.find_iter(text).map(|found| found.as_str())
}

/// In lower case, with a space before and after each word. Scripts from U+0E00 on are mostly written with
/// no spaces, so each of their letters is a word.
pub fn words(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    let words = words.flat_map(|word| word.split_inclusive(|letter| letter >= '\u{e00}'));
    let mut all = String::with_capacity(text.len() + 2);
    all.push(' ');
    for word in words {
        if word.is_ascii() {
            let start = all.len();
            all.push_str(word);
            all[start..].make_ascii_lowercase();
        } else {
            all.push_str(&word.to_lowercase());
        }
        all.push(' ');
    }
    all
}
