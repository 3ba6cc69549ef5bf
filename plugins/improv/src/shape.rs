//! Whether a made-up result looks like a tool's real ones.

use std::collections::BTreeMap;
use std::mem::discriminant;

use serde_json::{Map, Value};

use crate::call::{self, Call};

/// A text may be this many times as long as the longest real one.
const LONGER: usize = 4;
/// So many real texts that start with one word show that all do.
const FEWEST_ALIKE: usize = 3;

/// Equal for results of one rough sort: an object's fields, a list's being empty, a text's first word.
pub fn kind(call: &Call) -> String {
    match call.result() {
        Value::Object(fields) => fields.keys().map(String::as_str).collect(),
        Value::Array(items) => format!("[{}]", items.len().min(2)),
        Value::String(text) if call.is_error => text.chars().filter(|it| it.is_lowercase()).collect(),
        Value::String(text) => first_word(&text),
        _ => String::new(),
    }
}

/// One of the real errors or else of the real successes, if `text` has their shape. None if it could be
/// either and the protocol marks errors, since a wrong mark would change a reward.
pub fn like<'a>(text: &str, real: &'a [Call]) -> Option<&'a Call> {
    let made = call::parse(text);
    let [error, success] = [true, false].map(|is_error| {
        let calls = || real.iter().filter(|call| call.is_error == is_error);
        let results: Vec<_> = calls().map(Call::result).collect();
        let is_like = match &made {
            Value::String(text) => {
                reads_like(text, results.iter().filter_map(Value::as_str).collect(), is_error)
            }
            other => fits(other, results.iter().collect()),
        };
        calls().next().filter(|_| is_like)
    });
    let starts_alike =
        |call: &Call| call.result().as_str().is_none_or(|it| first_word(it) == first_word(text));
    let could_succeed = success.is_some() && real.iter().any(|call| !call.is_error && starts_alike(call));
    match error {
        Some(error) if could_succeed => success.filter(|_| !error.is_marked),
        _ => error.or(success),
    }
}

fn reads_like(text: &str, real: Vec<&str>, is_error: bool) -> bool {
    let Some(longest) = real.iter().map(|it| it.len()).max() else { return false };
    let starts: Vec<_> = real.iter().map(|it| first_word(it)).collect();
    let is_fixed = is_error || starts.len() >= FEWEST_ALIKE && starts.iter().all(|it| *it == starts[0]);
    text.len() <= LONGER * longest
        && (!text.trim().is_empty() || real.iter().any(|it| it.trim().is_empty()))
        && (!is_fixed || starts.contains(&first_word(text)))
}

fn first_word(text: &str) -> String {
    text.trim_start().chars().take_while(|letter| letter.is_alphabetic()).collect()
}

/// Whether it has the type of one of `real`, and so has each of its parts.
fn fits(made: &Value, mut real: Vec<&Value>) -> bool {
    real.retain(|it| discriminant(*it) == discriminant(made));
    !real.is_empty()
        && match made {
            Value::Array(items) => {
                let real: Vec<_> = real.iter().filter_map(|it| it.as_array()).flatten().collect();
                items.iter().all(|item| fits(item, real.clone()))
            }
            Value::Object(fields) => has_fields(fields, &real),
            _ => true,
        }
}

/// All the fields that every real object has, and no new one, unless their names are ids.
fn has_fields(made: &Map<String, Value>, real: &[&Value]) -> bool {
    let mut fields: BTreeMap<&String, Vec<&Value>> = BTreeMap::new();
    for (name, value) in real.iter().filter_map(|it| it.as_object()).flatten() {
        fields.entry(name).or_default().push(value);
    }
    let is_id = |name: &&String| name.contains(|letter: char| letter.is_ascii_digit());
    if !fields.is_empty() && fields.keys().all(is_id) {
        return made.values().all(|value| fits(value, fields.values().flatten().copied().collect()));
    }
    fields.iter().all(|(name, values)| values.len() < real.len() || made.contains_key(*name))
        && made.iter().all(|(name, value)| fields.get(name).is_some_and(|real| fits(value, real.clone())))
}
