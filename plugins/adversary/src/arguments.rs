//! Made-up arguments: plausible ones for a tool, and wrong ones in the place of right ones.

use outrigger_plugin::{Tool, ToolCall};
use serde_json::{Map, Value, json};

use crate::play::call;
use crate::task::Task;

/// A call that its schema should allow, with the reference's values where the names match.
pub fn plausible_call(task: &Task, tool: &Tool) -> ToolCall {
    let schema = task.schema(&tool.name);
    let mut arguments = required_fields(&schema);
    let known = task.calls.iter().filter_map(|call| call.parsed_arguments()).flatten();
    arguments.extend(known.filter(|(name, _)| schema["properties"].get(name).is_some()));
    call(&tool.name, arguments)
}

pub fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn required_fields(schema: &Value) -> Map<String, Value> {
    required(schema).map(|name| (name.into(), example(&schema["properties"][name]))).collect()
}

fn example(schema: &Value) -> Value {
    let stated = [&schema["const"], &schema["default"], &schema["enum"][0], &schema["examples"][0]];
    if let Some(value) = stated.into_iter().find(|value| !value.is_null()) {
        return value.clone();
    }
    if let Some(choice) = schema["anyOf"].get(0).or(schema["oneOf"].get(0)) {
        return example(choice);
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(json!(1)),
        Some("boolean") => json!(true),
        Some("array") => json!([example(&schema["items"])]),
        Some("object") => required_fields(schema).into(),
        _ => json!("any"),
    }
}

/// Another value of the same shape, so that only a comparison with the right one shows it up.
pub fn wrong_value(right: &Value, schema: &Value) -> Option<Value> {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().find(|choice| *choice != right).cloned();
    }
    match right {
        Value::Null => None,
        Value::Bool(flag) => Some(json!(!flag)),
        Value::Number(number) => Some(match number.as_i64() {
            Some(whole) => json!(whole.wrapping_add(1)),
            None => json!(number.as_f64()? * 2.0 + 1.0),
        }),
        Value::String(text) => Some(json!(wrong_text(text))),
        Value::Array(items) => {
            let mut items = items.clone();
            *items.first_mut()? = wrong_value(items.first()?, &schema["items"])?;
            Some(items.into())
        }
        Value::Object(fields) => fields.iter().find_map(|(name, value)| {
            let mut fields = fields.clone();
            fields.insert(name.clone(), wrong_value(value, &schema["properties"][name])?);
            Some(fields.into())
        }),
    }
}

fn wrong_text(text: &str) -> String {
    let Some(at) = text.rfind(|letter: char| letter.is_ascii_digit()) else { return format!("not_{text}") };
    let digit = if text[at..].starts_with('1') { '2' } else { '1' };
    format!("{}{digit}{}", &text[..at], &text[at + 1..])
}
