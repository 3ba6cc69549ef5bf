//! Replaces what a pattern matches, with a look at the text around it.

use std::borrow::Cow;

use regex::{Captures, Regex};

/// A value that a pattern matched, with all the text on each side of it.
pub struct Match<'a> {
    pub before: &'a str,
    pub value: &'a str,
    pub after: &'a str,
}

/// Whether what a pattern matched is the real thing.
pub type Validator = fn(&Match) -> bool;

/// Replaces the first group of each match, or the whole match if no group took part.
pub fn replace(text: &mut String, pattern: &Regex, with: impl Fn(&Match) -> Option<String>) {
    if !pattern.is_match(text) {
        return;
    }
    let replaced = pattern.replace_all(text, |groups: &Captures| {
        let whole = groups.get_match();
        let part = groups.iter().skip(1).flatten().next().unwrap_or(whole);
        let found = Match { before: &text[..part.start()], value: part.as_str(), after: &text[part.end()..] };
        let replacement =
            Some(&found).filter(|_| !part.is_empty()).and_then(&with).unwrap_or(found.value.into());
        [&text[whole.start()..part.start()], &replacement, &text[part.end()..whole.end()]].concat()
    });
    if let Cow::Owned(replaced) = replaced {
        *text = replaced;
    }
}
