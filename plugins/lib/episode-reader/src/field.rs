//! A call's arguments, one value at a time, with what its tool's schema says of each.

use std::collections::BTreeSet;

use outrigger_plugin::{Episode, ToolCall, same_value};
use serde_json::{Map, Value};

use crate::request::Request;
use crate::step::{is_exact_key, is_free_text_key, is_prose};
use crate::words::{Cues, Words, cues, is_unspaced};

/// A call with more is compared only by its first ones.
const MOST_FIELDS: usize = 64;
/// Of objects within objects, and of a schema's references.
const MOST_DEPTH: usize = 6;
/// Each call is checked against its schema, so a larger one is taken to allow anything.
pub const MOST_SCHEMA_BYTES: usize = 64 << 10;

/// In a script with no spaces, a value of more letters is a sentence.
const NAME_LETTERS: usize = 8;
/// Under these keys a value is free text, unless it was copied from the request, as a film's title is.
const OFTEN_FREE_KEYS: Cues =
    cues!("title|subject|text|message|body|content|query|q|question|topic|issue|problem");
const FREE_DESCRIPTIONS: Cues = cues!("free text|free form|freeform|own words|summary|summarise|summarize");
const SQL_VERBS: Cues = cues!("select|insert|update|delete|with|create|alter|drop");

/// One value of a call. A list counts as one.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The keys that lead to it, from the outermost.
    pub keys: Vec<String>,
    /// Null if the call left it out.
    pub value: Value,
    /// The values that its schema lists.
    pub choices: Vec<Value>,
    pub is_required: bool,
    is_described_as_free: bool,
}

/// What a call gives, and then what its tool would take besides. None if its arguments are not an object.
pub fn fields(episode: &Episode, call: &ToolCall) -> Option<Vec<Field>> {
    let tool = episode.tools.iter().find(|tool| tool.name == call.name);
    let parameters = tool.map(|tool| &*tool.parameters).filter(|text| text.len() <= MOST_SCHEMA_BYTES);
    let root: Value = parameters.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut fields = Vec::new();
    gather(&root, &root, &call.parsed_arguments()?, &[], &mut fields);
    Some(fields)
}

fn gather(root: &Value, schema: &Value, given: &Map<String, Value>, outer: &[String], into: &mut Vec<Field>) {
    let forms = forms(root, schema);
    let declared = || forms.iter().filter_map(|form| form["properties"].as_object());
    let required = forms.iter().filter_map(|form| form["required"].as_array()).flatten();
    let required: BTreeSet<_> = required.filter_map(Value::as_str).collect();
    let offered = declared().flat_map(Map::keys).map(String::as_str).chain(required.iter().copied());
    let left_out: BTreeSet<_> = offered.filter(|key| !given.contains_key(*key)).collect();
    for key in given.keys().map(String::as_str).chain(left_out) {
        let keys = [outer, &[key.into()]].concat();
        let own = declared().find_map(|properties| properties.get(key)).unwrap_or(&Value::Null);
        match given.get(key) {
            _ if into.len() == MOST_FIELDS => return,
            Some(Value::Object(inner)) if !inner.is_empty() && keys.len() < MOST_DEPTH => {
                gather(root, own, inner, &keys, into);
            }
            value => {
                into.push(Field {
                    keys,
                    value: value.cloned().unwrap_or_default(),
                    choices: choices(root, own),
                    is_required: required.contains(key),
                    is_described_as_free: own["description"]
                        .as_str()
                        .is_some_and(|text| Words::of(text).has(FREE_DESCRIPTIONS)),
                });
            }
        }
    }
}

/// A schema with all that it refers to or is a union of, as libraries write an optional or a named type.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    const MOST_FORMS: usize = 256;
    let mut forms = vec![schema];
    let mut level = 0..1;
    for _ in 0..MOST_DEPTH {
        for at in level.clone() {
            let form = forms[at];
            let target = form["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
            let parts = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| form[key].as_array());
            let room = MOST_FORMS - forms.len();
            forms.extend(target.into_iter().chain(parts.flatten()).take(room));
        }
        level = level.end..forms.len();
    }
    forms
}

fn choices(root: &Value, schema: &Value) -> Vec<Value> {
    let own = forms(root, schema);
    let of_items = own.iter().find_map(|form| form.get("items")).map(|items| forms(root, items));
    let listed = own.iter().chain(of_items.iter().flatten());
    let listed =
        listed.flat_map(|form| form["enum"].as_array().into_iter().flatten().chain(form.get("const")));
    listed.filter(|choice| !choice.is_null()).cloned().collect()
}

impl Field {
    /// As `argument-as-reference` names it: `team`, or `ticket.team`.
    pub fn name(&self) -> String {
        self.keys.join(".")
    }

    pub fn key(&self) -> &str {
        self.keys.last().map_or("", String::as_str)
    }

    pub fn with(&self, value: Value) -> Self {
        Self { value, ..self.clone() }
    }

    /// Whether its value, or each item of it, is one that the schema lists.
    pub fn is_listed(&self) -> bool {
        let is_choice = |value: &Value| self.choices.iter().any(|choice| same_value(choice, value));
        match &self.value {
            Value::Array(items) => !items.is_empty() && items.iter().all(is_choice),
            value => is_choice(value),
        }
    }

    /// Whether other words would do as well. `was_copied` says that the request has these very words.
    pub fn is_free_text(&self, was_copied: bool) -> bool {
        self.choices.is_empty() && self.holds_free_text(self.key(), &self.value, was_copied)
    }

    /// Whatever language its key is in, a sentence is free text too, and so is a phrase that the agent made up.
    pub fn has_one_right_value(&self, request: &Request) -> bool {
        let text = self.value.as_str().filter(|_| self.choices.is_empty() && !is_exact_key(self.key()));
        let is_wording = text.is_some_and(|text| {
            let words: Vec<_> = text.split_whitespace().collect();
            let in_lower_case = words.iter().filter(|word| word.starts_with(char::is_lowercase)).count();
            let unspaced = text.chars().filter(|letter| is_unspaced(*letter)).count();
            let is_sentence = words.len() > 2 && 2 * in_lower_case > words.len() || unspaced > NAME_LETTERS;
            is_sentence || (words.len() > 1 || unspaced > 0) && !request.implies(&self.value)
        });
        !is_wording && !self.is_free_text(request.states(&self.value))
    }

    fn holds_free_text(&self, key: &str, value: &Value, was_copied: bool) -> bool {
        match value {
            Value::String(text) => {
                let is_code = || text.contains(['{', '=']) || Words::of(text).has_at(0, SQL_VERBS);
                is_prose(key, text)
                    || is_free_text_key(key)
                    || self.is_described_as_free
                    || Words::of_name(key).list.last().is_some_and(|word| word.is(OFTEN_FREE_KEYS))
                        && !was_copied
                        && !is_code()
            }
            Value::Array(items) => items.iter().any(|item| self.holds_free_text(key, item, was_copied)),
            Value::Object(inner) => inner.iter().any(|(key, it)| self.holds_free_text(key, it, was_copied)),
            _ => false,
        }
    }

    /// The call with this value in its place.
    pub fn set_in(&self, call: &ToolCall) -> ToolCall {
        let mut arguments = Value::Object(call.parsed_arguments().unwrap_or_default());
        let mut place = &mut arguments;
        for key in &self.keys {
            if !place.is_object() {
                *place = Map::new().into();
            }
            place = &mut place[key];
        }
        *place = self.value.clone();
        ToolCall { arguments: arguments.to_string(), ..call.clone() }
    }
}

/// That of the field with the same keys, or null.
pub fn value_of<'a>(fields: &'a [Field], like: &Field) -> &'a Value {
    fields.iter().find(|field| field.keys == like.keys).map_or(&Value::Null, |field| &field.value)
}
