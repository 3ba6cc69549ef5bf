//! Tells a tool's error from its ordinary result.

use serde_json::Value;

const ERROR_OPENINGS: [&str; 9] = [
    "error",
    "exception",
    "traceback",
    "failed",
    "failure",
    "fatal",
    "invalid",
    "unable to",
    "permission denied",
];

/// Looks only where tools put their status, since an ordinary result may well mention errors.
pub fn is_error(result: &str) -> bool {
    match serde_json::from_str(result) {
        Ok(Value::Object(fields)) => {
            fields.iter().any(|(key, value)| reports_error(&key.to_lowercase(), value))
        }
        Ok(Value::String(text)) => opens_with_error(&text),
        _ => opens_with_error(result),
    }
}

fn reports_error(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("error" | "errors" | "is_error" | "iserror", _) => is_filled(value),
        ("ok" | "success", Value::Bool(succeeded)) => !succeeded,
        ("status", Value::String(status)) => status.eq_ignore_ascii_case("error"),
        _ => false,
    }
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

fn opens_with_error(text: &str) -> bool {
    let opening: String = text.trim_start_matches(|c: char| !c.is_alphanumeric()).chars().take(64).collect();
    let opening = opening.to_lowercase();
    let names_an_exception = opening.split_once(':').is_some_and(|(name, _)| {
        !name.contains(' ') && (name.ends_with("error") || name.ends_with("exception"))
    });
    names_an_exception
        || ERROR_OPENINGS
            .iter()
            .filter_map(|word| opening.strip_prefix(word))
            .any(|rest| !rest.starts_with(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::is_error;

    #[test]
    fn errors_are_recognised() {
        for result in [
            "Error: no such room",
            "[ERROR] busy",
            "KeyError: 'hall'",
            r#"{"error":{"code":7}}"#,
            r#"{"ok":false}"#,
            r#""Failed to connect""#,
        ] {
            assert!(is_error(result), "{result}");
        }
    }

    #[test]
    fn results_that_mention_errors_are_not() {
        for result in [
            "",
            "Errors: 0",
            "Found 0 errors",
            "Invalidated the cache",
            r#"{"error":null,"errors":[]}"#,
            r#"{"job":4,"status":"failed"}"#,
        ] {
            assert!(!is_error(result), "{result}");
        }
    }
}
