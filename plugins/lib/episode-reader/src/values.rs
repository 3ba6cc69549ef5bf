//! What kind of thing a key or a value is, and how it is written in a quote.

use serde_json::Value;

use crate::words::{Cues, Words, cues};

/// The last words of keys that name a record.
const IDENTIFIER_KEYS: [&str; 9] =
    ["id", "ids", "uuid", "number", "numbers", "ref", "reference", "sku", "email"];
const POSITIONS: Cues = cues!("line number|page number|row number|step number");
const QUOTE_CHARS: usize = 240;

/// Whether the value under this key names a record.
pub fn is_identifier_key(key: &str) -> bool {
    let ends_with = |word: &str| {
        let Some((rest, last)) = key.len().checked_sub(word.len()).and_then(|at| key.split_at_checked(at))
        else {
            return false;
        };
        last.eq_ignore_ascii_case(word)
            && (!rest.ends_with(char::is_alphabetic)
                || rest.ends_with(char::is_lowercase) && last.starts_with(char::is_uppercase))
    };
    IDENTIFIER_KEYS.into_iter().any(ends_with) && !(ends_with("number") && Words::of_name(key).has(POSITIONS))
}

/// Dates and times are worked out from words such as "tomorrow".
pub fn is_date(text: &str) -> bool {
    let widths: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).map(str::len).take(3).collect();
    matches!(widths[..], [4, 2] | [4, 2, 2] | [2, 2, 4] | [1 | 2, 2] | [2, 2, 2])
        || text.parse().is_ok_and(|year: u32| (1900..2100).contains(&year))
}

/// A string without its quotes, and anything else as JSON.
pub fn written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// As much of a text as a quote holds.
pub fn clip(text: &str) -> &str {
    &text[..text.char_indices().nth(QUOTE_CHARS).map_or(text.len(), |(end, _)| end)]
}
