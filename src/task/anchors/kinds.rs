//! The kinds of request that an agent's tools say it can be asked.

use serde_json::Value;

use crate::mine::tool_part;
use crate::model::{Criterion, Message, Task, ToolCall, Version};
use crate::store::{self, Store};

/// Of objects within objects, and of `$ref`s and `anyOf`s on the way.
const MOST_DEPTH: usize = 6;
/// Bounds the work on a schema that refers to itself.
const MOST_SCHEMA_NODES: usize = 10_000;

/// A reply with no call, a call of one tool, or such a call with one value of an enum.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    NoTool,
    Tool(Tool),
    Value { tool: Tool, argument: String, value: Value },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tool {
    pub name: String,
    pub description: String,
    pub required: Vec<String>,
}

impl Kind {
    pub fn name(&self) -> String {
        match self {
            Self::NoTool => "no tool".into(),
            Self::Tool(tool) => tool.name.clone(),
            Self::Value { tool, argument, value } => format!("{} {argument}={}", tool.name, bare(value)),
        }
    }

    pub fn is_shown_by(&self, answer: &Message) -> bool {
        let mut calls = answer.tool_calls.iter();
        match self {
            Self::NoTool => answer.tool_calls.is_empty() && !answer.text().trim().is_empty(),
            Self::Tool(tool) => calls.any(|call| call.function.name == tool.name),
            Self::Value { tool, argument, value } => {
                calls.any(|call| call.function.name == tool.name && has_value(call, argument, value))
            }
        }
    }

    /// Whether it is a value that its tool needs nothing beside, as when a tool routes or labels.
    pub fn is_a_label(&self) -> bool {
        matches!(self, Self::Value { tool, argument, .. } if tool.required == [argument.as_str()])
    }

    /// A reply that calls its tool with another label, with this one in its place. The request was written for
    /// this label, which is better evidence than the model's guess. No call is ever made up.
    pub fn corrected(&self, mut reply: Message) -> Option<Message> {
        let Self::Value { tool, argument, value } = self else { return None };
        let call = reply
            .tool_calls
            .first_mut()
            .filter(|call| self.is_a_label() && call.function.name == tool.name)?;
        let mut arguments = serde_json::from_str::<Value>(&call.function.arguments).ok()?;
        *arguments.get_mut(argument)? = value.clone();
        call.function.arguments = arguments.to_string();
        // Its words may name the other label.
        Some(Message::assistant(String::new(), reply.tool_calls))
    }

    /// They ask only for what the request was written to need. The rest of a reference may be wrong.
    pub fn criteria(&self) -> Vec<Criterion> {
        let own = match self {
            Self::NoTool => Criterion::NotSilent,
            Self::Tool(tool) => Criterion::CallsTool { tool: tool.name.clone() },
            Self::Value { tool, argument, .. } => {
                Criterion::ArgumentAsReference { tool: tool.name.clone(), name: argument.clone() }
            }
        };
        vec![own, Criterion::NoExtraCalls]
    }
}

/// All the kinds of one version of an agent.
#[derive(Default)]
pub struct Kinds(pub(super) Vec<Kind>);

impl Kinds {
    /// Only the tools that all its episodes share count, since another may hold one user's data in an enum.
    pub(super) fn of(version: &Version, task: &Task) -> Self {
        let mut kinds =
            Self::of_tools(task.tools.iter().filter(|tool| version.parts.contains(&tool_part(tool))));
        // From an agent that must call a tool, a reply with none is a garbled call.
        if task
            .setup
            .sampling
            .get("tool_choice")
            .is_some_and(|it| it == "required" || it["function"].is_object())
        {
            kinds.0.retain(|kind| *kind != Kind::NoTool);
        }
        kinds
    }

    /// Those of the task's version, from the task's own tools.
    pub fn of_version(store: &Store, task: &Task) -> store::Result<Self> {
        let version = task.version.as_ref().map(|id| store.get::<Version>(id)).transpose()?.flatten();
        Ok(version.map(|version| Self::of(&version, task)).unwrap_or_default())
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.iter().filter_map(|kind| if let Kind::Tool(tool) = kind { Some(tool) } else { None })
    }

    fn of_tools<'a>(tools: impl Iterator<Item = &'a Value>) -> Self {
        let mut kinds = Vec::new();
        for function in tools.filter_map(|tool| tool.get("function")) {
            let schema = &function["parameters"];
            let required = schema["required"].as_array().into_iter().flatten();
            let tool = Tool {
                name: function["name"].as_str().unwrap_or_default().into(),
                description: function["description"].as_str().unwrap_or_default().into(),
                required: required.map(bare).collect(),
            };
            kinds.push(Kind::Tool(tool.clone()));
            let values = enum_values(schema).into_iter();
            kinds.extend(values.map(|(argument, value)| Kind::Value { tool: tool.clone(), argument, value }));
        }
        kinds.extend((!kinds.is_empty()).then_some(Kind::NoTool));
        Self(kinds)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(Kind::name)
    }

    /// The names of those that a task's reference shows.
    pub fn shown_by(&self, task: &Task) -> Vec<String> {
        let answer = task.answer();
        self.0.iter().filter(|kind| kind.is_shown_by(&answer)).map(Kind::name).collect()
    }
}

/// A string without its quotes, or else JSON.
pub(super) fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// `ticket.team` is the `team` of `ticket`, unless a key has that whole name.
fn has_value(call: &ToolCall, argument: &str, value: &Value) -> bool {
    let arguments = serde_json::from_str::<Value>(&call.function.arguments).unwrap_or_default();
    let nested = || argument.split('.').try_fold(&arguments, |object, key| object.get(key));
    arguments.get(argument).or_else(nested) == Some(value)
}

/// Each argument that has a choice of values, with each of them.
fn enum_values(root: &Value) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    let mut waiting = std::collections::VecDeque::from([(String::new(), root, 0)]);
    for _ in 0..MOST_SCHEMA_NODES {
        let Some((path, schema, depth)) = waiting.pop_front() else { break };
        let values = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
        found.extend(
            values.filter(|it| !it.is_null() && !path.is_empty()).map(|it| (path.clone(), it.clone())),
        );
        if depth == MOST_DEPTH {
            continue;
        }
        let referred = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let choices =
            ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        waiting.extend(choices.chain(referred).map(|inner| (path.clone(), inner, depth + 1)));
        for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            waiting.push_back((path, inner, depth + 1));
        }
    }
    found.sort_by_cached_key(|(path, value)| (path.clone(), value.to_string()));
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kinds(parameters: &Value) -> Kinds {
        let tool = json!({"type": "function", "function": {"name": "file", "parameters": parameters}});
        Kinds::of_tools([tool, json!({"type": "web_search"})].iter())
    }

    #[test]
    fn enums_are_found_as_schema_libraries_write_them() {
        let kinds = kinds(&json!({
            "$defs": {"Team": {"enum": ["hr", "it"]}},
            "properties": {
                "ticket": {"properties": {"team": {"anyOf": [{"$ref": "#/$defs/Team"}, {"type": "null"}]}}},
                "level": {"oneOf": [{"const": 1}, {"const": null}]},
                "summary": {"type": "string"},
            },
        }));
        let names = ["file", "file level=1", "file ticket.team=hr", "file ticket.team=it", "no tool"];
        assert_eq!(Vec::from_iter(kinds.names()), names);
        let call = json!({"name": "file", "arguments": {"ticket": {"team": "hr"}, "level": 2}});
        let answer = Message::assistant(String::new(), vec![serde_json::from_value(call).unwrap()]);
        let shown = kinds.0.iter().map(|kind| kind.is_shown_by(&answer));
        assert_eq!(Vec::from_iter(shown), [true, false, true, false, false]);
    }

    #[test]
    fn only_a_label_is_corrected_and_only_in_a_call_of_its_tool() {
        let corrected = |required: &[&str], called: &str| {
            let kinds = kinds(&json!({"properties": {"team": {"enum": ["hr"]}}, "required": required}));
            let call = serde_json::from_value(json!({"name": called, "arguments": {"team": "it"}})).unwrap();
            let reply = kinds.0[1].corrected(Message::assistant("Sent to IT".into(), vec![call]))?;
            Some((reply.text(), reply.tool_calls[0].function.arguments.clone()))
        };
        assert_eq!(corrected(&["team"], "file"), Some((String::new(), r#"{"team":"hr"}"#.into())));
        assert_eq!([corrected(&["team"], "erase"), corrected(&["team", "day"], "file")], [None, None]);
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let branches = vec![json!({"$ref": "#"}); 50];
        let kinds = kinds(&json!({"properties": {"state": {"enum": ["on"]}}, "anyOf": branches}));
        assert_eq!(Vec::from_iter(kinds.names()), ["file", "file state=on", "no tool"]);
    }
}
