//! The values in a call's arguments, and whether a conversation supplies them.

use episode_reader::{Step, written};
use outrigger_plugin::{Criterion, Episode, Fact, Message, Role, ToolArgument, ToolCall, mentions, plain};
use serde_json::{Map, Value};

/// A call of `instead`, with those of the other call's arguments that its schema has.
pub fn call_instead(episode: &Episode, instead: &str, other: &ToolCall) -> ToolCall {
    let tool = episode.tools.iter().find(|tool| tool.name == instead);
    let schema: Value = tool.and_then(|tool| serde_json::from_str(&tool.parameters).ok()).unwrap_or_default();
    let mut arguments: Map<_, _> = other.parsed_arguments().unwrap_or_default();
    arguments.retain(|name, _| schema["properties"].get(name).is_some());
    ToolCall { id: other.id.clone(), name: instead.into(), arguments: Value::from(arguments).to_string() }
}

/// The arguments whose values the opening supplies, and so are known to be the only right ones.
pub fn grounded_arguments(call: &ToolCall, opening: &[Message]) -> Vec<Criterion> {
    let known = text_of(opening.iter().filter(|message| message.role != Role::Assistant));
    let is_grounded = |value: &Value| {
        let facts = facts(value);
        !facts.is_empty() && facts.iter().all(|fact| is_label(fact) && mentions(&known, fact))
    };
    let grounded = call.parsed_arguments().into_iter().flatten().filter(|(_, value)| is_grounded(value));
    grounded
        .map(|(name, _)| Criterion::ArgumentAsReference(ToolArgument { tool: call.name.clone(), name }))
        .collect()
}

/// Each string and number that a step is given, under the name nearest to it.
pub fn given(step: &Step) -> Vec<Fact> {
    let fact = |(name, value): (&str, &Value)| Fact { name: name.into(), value: written(value) };
    step.values().into_iter().map(fact).filter(|fact| !fact.value.trim().is_empty()).collect()
}

pub fn text_of<'a>(messages: impl Iterator<Item = &'a Message>) -> String {
    messages.map(|message| plain(&message.text)).collect::<Vec<_>>().join("\n")
}

/// The strings and numbers inside a value.
pub fn facts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![plain(text)],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(facts).collect(),
        Value::Object(fields) => fields.values().flat_map(facts).collect(),
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}

/// Whether a fact is short enough to be a name or a label, and not prose.
pub fn is_label(fact: &str) -> bool {
    fact.split(' ').count() <= 3
}
