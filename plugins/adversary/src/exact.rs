//! The reference's arguments that have one right value.

use std::collections::BTreeMap;

use episode_reader::{Step, is_identifier_key, is_prose, lower_case_words};
use outrigger_plugin::{Criterion, Role, ToolArgument, ToolCall, mentions, plain};
use serde_json::Value;

use crate::arguments::required;
use crate::task::Task;

/// Under a key with such a word, even a lone code could be put in other words.
const FREE_TEXT_WORDS: [&str; 14] = [
    "body",
    "comment",
    "content",
    "description",
    "explanation",
    "message",
    "note",
    "notes",
    "q",
    "query",
    "reason",
    "subject",
    "summary",
    "text",
];

/// If the reference calls a tool twice, the argument must have one right value in both calls.
pub fn arguments(task: &Task) -> Vec<Criterion> {
    let opening = Opening::of(task);
    let mut is_exact: BTreeMap<(&str, String), bool> = BTreeMap::new();
    for call in task.needed_calls() {
        let schema = task.schema(&call.name);
        for (name, value) in call.parsed_arguments().into_iter().flatten() {
            let is_settled = opening.settles(&name, &value, &schema);
            *is_exact.entry((&call.name, name)).or_insert(true) &= is_settled;
        }
    }
    let exact = is_exact.into_iter().filter(|(_, is_exact)| *is_exact);
    exact
        .map(|((tool, name), _)| Criterion::ArgumentAsReference(ToolArgument { tool: tool.into(), name }))
        .collect()
}

/// Whether every fair form of the call is the same change. It is not if an argument may be left out,
/// or is free text too short to be taken for prose.
pub fn leaves_no_choice(task: &Task, call: &ToolCall) -> bool {
    let schema = task.schema(&call.name);
    let written_schema = schema.to_string();
    let is_firm = |(name, value): (&str, &Value)| match value.as_str() {
        Some(text) => {
            is_prose(name, text) || is_identifier(name, text) || written_schema.contains(&value.to_string())
        }
        None => true,
    };
    let mut names = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    names.all(|name| required(&schema).any(|it| it == name))
        && Step::unanswered(call).values().into_iter().all(is_firm)
}

fn is_identifier(name: &str, text: &str) -> bool {
    let is_code = !text.contains(' ') && text.contains(|letter: char| letter.is_ascii_digit());
    let is_free_text = lower_case_words(name).any(|word| FREE_TEXT_WORDS.contains(&word.as_str()));
    !text.is_empty() && !is_prose(name, text) && (is_identifier_key(name) || is_code && !is_free_text)
}

/// In plain form.
struct Opening {
    /// What the user and the tools said. A long prompt holds most small numbers and choices by chance.
    told: String,
    prompt: String,
}

impl Opening {
    fn of(task: &Task) -> Self {
        let text = |roles: &[Role]| {
            let messages = task.brief.opening.iter().filter(|message| roles.contains(&message.role));
            messages.map(|message| plain(&message.text)).collect::<Vec<_>>().join("\n")
        };
        Self { told: text(&[Role::User, Role::Tool]), prompt: text(&[Role::System]) }
    }

    fn settles(&self, name: &str, value: &Value, schema: &Value) -> bool {
        let (field, is_required) = (&schema["properties"][name], required(schema).any(|it| it == name));
        match value {
            // Leaving it out would do as well.
            _ if !is_required && field["default"] == *value => false,
            Value::Bool(_) => is_required,
            Value::Number(number) => mentions(&self.told, &number.to_string()),
            Value::String(text) => self.settles_text(name, &plain(text), field["enum"].is_array()),
            // A longer list may come in any order.
            Value::Array(items) => matches!(&items[..], [only] if self.settles(name, only, schema)),
            Value::Null | Value::Object(_) => false,
        }
    }

    fn settles_text(&self, name: &str, text: &str, is_choice: bool) -> bool {
        let is_identifier = is_identifier(name, text);
        (is_identifier || is_choice) && mentions(&self.told, text)
            || is_identifier && mentions(&self.prompt, text)
    }
}
