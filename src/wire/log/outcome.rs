//! A log's own word on how a chat ended.

use serde_json::{Map, Value};

const GOOD: [&str; 9] =
    ["good", "pass", "passed", "success", "succeeded", "resolved", "correct", "true", "yes"];
const FAILED: [&str; 9] =
    ["bad", "fail", "failed", "failure", "error", "unresolved", "incorrect", "false", "no"];

/// Whether the line's field says that it failed. None if it has no such field. `a.b` is the `b` of `a`.
pub fn has_failed(line: &Map<String, Value>, field: &str) -> Result<Option<bool>, String> {
    let nested = || {
        let (first, rest) = field.split_once('.')?;
        rest.split('.').try_fold(line.get(first)?, |object, key| object.get(key))
    };
    let word = match line.get(field).or_else(nested) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => text.trim().to_lowercase(),
        Some(other) => other.to_string(),
    };
    match word.parse::<f64>() {
        // A partial reward is a task that was not done.
        Ok(reward) if (0.0..=1.0).contains(&reward) => Ok(Some(reward < 1.0)),
        _ if word.is_empty() => Ok(None),
        _ if GOOD.contains(&word.as_str()) => Ok(Some(false)),
        _ if FAILED.contains(&word.as_str()) => Ok(Some(true)),
        _ => Err(format!(
            "the chat is in, with no label, since its `{field}` is {:?}; give true or false, `passed` or `failed`, \
             or a number from 0 to 1",
            String::from_iter(word.chars().take(40))
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_outcome_is_read_as_logs_write_it() {
        let read = |value: Value| has_failed(json!({"run": {"end": value}}).as_object().unwrap(), "run.end");
        for (failed, values) in [
            (Some(false), [json!(1), json!(true), json!(" Passed"), json!("1.0")]),
            (Some(true), [json!(0), json!(false), json!("FAIL"), json!(0.8)]),
        ] {
            values.into_iter().for_each(|value| assert_eq!(read(value.clone()), Ok(failed), "{value}"));
        }
        assert_eq!([read(Value::Null), read(json!(""))], [Ok(None), Ok(None)]);
        assert!([json!(5), json!("maybe"), json!([1])].into_iter().all(|value| read(value).is_err()));
    }
}
