//! Tool arguments, compared the way a tool would read them.

use serde_json::{Map, Value};

use crate::ToolCall;

impl ToolCall {
    /// The arguments by name, or `None` if they are not a JSON object.
    pub fn parsed_arguments(&self) -> Option<Map<String, Value>> {
        if self.arguments.trim().is_empty() {
            return Some(Map::new());
        }
        serde_json::from_str(&self.arguments).ok()
    }
}

/// Whether two values are equal but for letter case, spacing, key order and quotes around a number.
pub fn same_value(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(l, r)| same_value(l, r))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, l)| right.get(key).is_some_and(|r| same_value(l, r)))
        }
        (Value::Number(left), Value::Number(right)) if left.is_f64() || right.is_f64() => {
            left.as_f64() == right.as_f64()
        }
        (Value::String(left), Value::String(right)) => plain(left) == plain(right),
        (Value::String(text), Value::Number(number)) | (Value::Number(number), Value::String(text)) => {
            text.trim() == number.to_string()
        }
        _ => left == right,
    }
}

/// The text in lower case, with single spaces between its words.
pub fn plain(text: &str) -> String {
    if !text.is_ascii() {
        return text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    }
    // Plugins pass whole episodes through this, and it is much quicker by the byte.
    let mut plain = String::with_capacity(text.len());
    for word in
        text.as_bytes().split(|byte| matches!(byte, b'\t'..=b'\r' | b' ')).filter(|word| !word.is_empty())
    {
        plain.extend((!plain.is_empty()).then_some(' '));
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        plain.push_str(&text[start..start + word.len()]);
    }
    plain.make_ascii_lowercase();
    plain
}

/// Whether `fact` stands in `text` other than as part of a longer word or number.
pub fn mentions(text: &str, fact: &str) -> bool {
    let continues = |c: char| c.is_ascii_alphanumeric();
    text.match_indices(fact).any(|(start, _)| {
        !text[..start].ends_with(continues) && !text[start + fact.len()..].starts_with(continues)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::same_value;

    #[test]
    fn spelling_does_not_matter() {
        assert!(same_value(
            &json!({"a": [7, "Big  Hall"], "b": 2.0}),
            &json!({"b": 2, "a": ["7", "big hall"]})
        ));
    }

    #[test]
    fn content_does() {
        for (left, right) in [
            (json!("007"), json!(7)),
            (json!(9007199254740993_u64), json!(9007199254740992_u64)),
            (json!([1, 2]), json!([2, 1])),
            (json!({"a": 1}), json!({"a": 1, "b": 2})),
            (json!(null), json!("null")),
        ] {
            assert!(!same_value(&left, &right), "{left} and {right}");
            assert!(!same_value(&right, &left), "{right} and {left}");
        }
    }
}
