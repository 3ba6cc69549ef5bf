//! An end state in a user's words.

use outrigger_plugin::Fact;
use serde_json::Value;
use signal_miners::Step;

use crate::arguments::written;
use crate::naming::spoken;

/// The user's own request may have asked for more, or for something that they later dropped.
const PREFACE: &str = "In the end I want this done, and nothing else:";

/// A line for each change, with all its arguments but those that the agent can come by on its own.
pub fn of(changes: &[&Step], goes_unsaid: impl Fn(&str, &Fact) -> bool) -> String {
    let line = |change: &&Step| {
        let tool = &change.call.name;
        let is_said = |(name, value): &(&String, &Value)| {
            !value.is_null() && !goes_unsaid(tool, &Fact { name: name.to_string(), value: written(value) })
        };
        let arguments = change.arguments.iter().filter_map(Value::as_object).flatten();
        let details: Vec<_> = arguments.filter(is_said).map(detail).collect();
        let with = if details.is_empty() { "" } else { ", with " };
        format!("\n- {}{with}{}", spoken(tool), details.join("; "))
    };
    PREFACE.to_owned() + &changes.iter().map(line).collect::<String>()
}

fn detail((name, value): (&String, &Value)) -> String {
    format!("{}: {}", spoken(name), described(value))
}

fn described(value: &Value) -> String {
    match value {
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(described).collect::<Vec<_>>().join(" and "),
        Value::Object(fields) => format!("({})", fields.iter().map(detail).collect::<Vec<_>>().join(", ")),
        _ => written(value),
    }
}
