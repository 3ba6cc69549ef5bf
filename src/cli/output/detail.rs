//! One record in full, for people.

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Estimate, Finding, Message};

/// Each field on a line of its own, and conversations as such. What is empty is left out.
pub fn record(value: &Value) -> String {
    let is_empty = |it: &Value| it.is_null() || it == "" || it.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Object(fields) if fields.contains_key("role") => {
            Message::deserialize(value).map_or_else(|_| value.to_string(), |it| message(&it))
        }
        Value::Object(fields) if !fields.keys().eq(["value", "interval"]) => {
            let field = |(name, value): (&String, &Value)| match record(value) {
                text if text.contains('\n') || value.get(0).is_some_and(Value::is_object) => {
                    format!("{name}:\n{}", indent(&text))
                }
                text => format!("{name}: {text}"),
            };
            Vec::from_iter(fields.iter().filter(|(_, value)| !is_empty(value)).map(field)).join("\n")
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            Vec::from_iter(items.iter().map(|item| format!("- {}", indent(&record(item)).trim_start())))
                .join("\n")
        }
        Value::Array(items) => Vec::from_iter(items.iter().map(record)).join(", "),
        other => cell(other),
    }
}

/// As a conversation, with each finding at its turn.
pub fn episode(value: &Value) -> String {
    let mut rest = value.clone();
    let messages = Vec::<Message>::deserialize(rest["messages"].take()).unwrap_or_default();
    let findings = Vec::<Finding>::deserialize(rest["findings"].take()).unwrap_or_default();
    rest["replies"].take();
    let mut lines = vec![record(&rest), String::new()];
    for (turn, said) in (0..).zip(&messages) {
        lines.push(format!("{turn} {}", message(said)));
        for Finding { kind, weight, quote, advice, overruled, .. } in
            findings.iter().filter(|it| it.turn == turn)
        {
            let standing = if overruled.is_some() { ", overruled" } else { "" };
            let advice = advice.as_ref().map(|it| format!(" {it:?}")).unwrap_or_default();
            lines.push(format!("! {kind} ({weight:+.1}{standing}): {quote:?}{advice}"));
        }
    }
    lines.join("\n")
}

/// Its text is indented, so that none can pass for a line of ours.
pub fn message(message: &Message) -> String {
    let calls =
        message.tool_calls.iter().map(|call| format!("{}({})", call.function.name, call.function.arguments));
    let parts = [message.text()].into_iter().chain(calls).filter(|part| !part.is_empty());
    format!("{}:\n{}", message.role.replace('\n', " "), indent(&Vec::from_iter(parts).join("\n")))
}

fn indent(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| format!("  {line}"))).join("\n")
}

/// A list shows as its length.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.len().to_string(),
        Value::Number(number) if number.is_f64() => format!("{:.2}", number.as_f64().unwrap_or_default()),
        other => {
            Estimate::deserialize(other).map_or_else(|_| other.to_string(), |estimate| estimate.to_string())
        }
    }
}
