//! JSON as programs really write it.

use std::borrow::Cow;
use std::fmt::Write;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Reads JSON whose strings may hold invalid UTF-8, lone surrogates or bare control characters, and whose
/// numbers may be Python's `NaN` or `Infinity`, which become null.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    parse_text(&lossy_text(bytes))
}

/// The same as `from_utf8_lossy`, which takes many times as long to find that nothing is wrong.
pub fn lossy_text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub fn parse_text<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&repair_strings(text)))
}

fn repair_strings(text: &str) -> String {
    let mut repaired = String::with_capacity(text.len());
    let mut rest = text;
    let mut in_string = false;
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        match next {
            '\\' if in_string => match (escaped_unit(rest), rest.get(6..).and_then(escaped_unit)) {
                (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => {
                    length = 12;
                    repaired.push_str(&rest[..length]);
                }
                (Some(0xd800..=0xdfff), _) => {
                    length = 6;
                    repaired.push_str("\\ufffd");
                }
                _ => {
                    length += rest[1..].chars().next().map_or(0, char::len_utf8);
                    repaired.push_str(&rest[..length]);
                }
            },
            '\0'..'\x20' if in_string => {
                write!(repaired, "\\u{:04x}", u32::from(next)).expect("a string takes any text");
            }
            'N' | 'I' | '-'
                if !in_string && let Some(word) = NOT_NUMBERS.iter().find(|it| rest.starts_with(**it)) =>
            {
                length = word.len();
                repaired.push_str("null");
            }
            _ => {
                in_string ^= next == '"';
                repaired.push(next);
            }
        }
        rest = &rest[length..];
    }
    repaired
}

fn escaped_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}

/// The JSON that a string holds, or else the value as it is.
pub fn unquoted(value: Value) -> Value {
    value
        .as_str()
        .filter(|text| super::fits_in_memory(text.as_bytes()))
        .and_then(|text| parse_text(text).ok())
        .unwrap_or(value)
}

/// Moves a field out. Unlike indexing, this is safe on a value that is not an object.
pub fn take(object: &mut Value, key: &str) -> Value {
    object.get_mut(key).map(Value::take).unwrap_or_default()
}

/// The first of the fields that is there and not null.
pub fn first<'a>(object: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}

/// An object of the fields that are not null.
pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Map<String, Value> {
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)).collect()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn into_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

/// Empty unless the value is a string.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A string as it is, null as nothing, and any other value as JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// An id or a name, which may be written as a number. An empty one is none.
pub fn name(value: &Value) -> Option<String> {
    (value.is_string() || value.is_number()).then(|| text(value)).filter(|name| !name.is_empty())
}

/// A whole number, which may be written as a string or, as pandas does, with a `.0`.
pub fn count(value: &Value) -> Option<u64> {
    let whole = || {
        value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64)
    };
    value.as_u64().or_else(whole).or_else(|| value.as_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_count_is_whole_however_it_is_written() {
        let counts: Vec<serde_json::Value> = serde_json::from_str(r#"[3, 3.0, "3", 3.5, -3]"#).unwrap();
        assert_eq!(
            counts.iter().map(super::count).collect::<Vec<_>>(),
            [Some(3), Some(3), Some(3), None, None]
        );
    }

    #[test]
    fn pythons_words_for_no_number_are_null() {
        let read: serde_json::Value = super::parse(br#"[NaN, -Infinity, -1, "NaN"]"#).unwrap();
        assert_eq!(read, serde_json::json!([null, null, -1, "NaN"]));
    }

    #[test]
    fn only_what_is_broken_in_a_string_is_replaced() {
        let json = b"[\n\"\\ud83d\\ud83d\\ude00\\ude00 \\\\ud83d \\\" \0\\u0000 \xff\"]";
        let [text]: [String; 1] = super::parse(json).unwrap();
        assert_eq!(text, "\u{fffd}😀\u{fffd} \\ud83d \" \0\0 \u{fffd}");
    }
}
