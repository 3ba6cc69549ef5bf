//! What a call does in a browser, apart from how the agent happened to word it.

use outrigger_plugin::ToolCall;
use serde_json::{Map, Value};

use crate::page::{self, Elements};

/// Names of arguments.
const HANDLES: [&str; 7] = ["ref", "target", "index", "bid", "element_id", "id", "element"];
const TYPED: [&str; 3] = ["text", "content", "value"];
const REMARKS: [&str; 5] = ["element", "description", "reason", "reasoning", "thought"];
/// Words in a tool's name, or in its `action` argument.
const LOOKS: [&str; 8] = ["snapshot", "screenshot", "state", "get", "read", "extract", "observe", "console"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Look,
    /// Goes to the address that it is given.
    Open,
    Back,
    /// Clicks a link.
    Follow,
    /// Names an element that is not on the page.
    Miss,
    /// Types, presses, scrolls, and whatever else may change the page or the site.
    Work,
}

pub struct Action {
    pub kind: Kind,
    /// The tool and its arguments, with the element's label for its handle, and without the typed text.
    pub form: String,
    pub handle: Option<String>,
    /// The element's label, and the text.
    pub typed: Option<(String, String)>,
    pub address: Option<String>,
}

impl Action {
    /// None if its arguments do not parse, or if it names an element of a page that was not shown.
    pub fn of(call: &ToolCall, elements: Option<&Elements>) -> Option<Self> {
        let mut arguments = call.parsed_arguments()?;
        let verb =
            format!("{} {}", call.name, arguments.get("action").and_then(Value::as_str).unwrap_or_default());
        let address = arguments.get("url").and_then(Value::as_str).map(String::from);
        let kind = match &address {
            Some(_) => Kind::Open,
            None if has_word(&verb, &["back"]) => Kind::Back,
            None if has_word(&verb, &LOOKS) => Kind::Look,
            None => Kind::Work,
        };
        let mut action = Self { kind, form: call.name.clone(), handle: None, typed: None, address };
        if let Some((name, handle)) = handle(&arguments).filter(|_| !has_word(&verb, &["tab", "tabs"])) {
            let element = elements?.get(&handle);
            action.handle = Some(handle);
            let Some(element) = element else { return Some(Self { kind: Kind::Miss, ..action }) };
            arguments.retain(|other, _| other != name && !REMARKS.contains(&other.as_str()));
            let text =
                TYPED.iter().find_map(|name| Some((*name, arguments.get(*name)?.as_str()?.to_owned())));
            if let Some((name, text)) = text {
                arguments.remove(name);
                action.typed = Some((element.label.clone(), text));
            }
            action.form += &element.label;
            if element.is_link && has_word(&verb, &["click"]) {
                action.kind = Kind::Follow;
            }
        }
        action.form += &Value::from(arguments).to_string();
        Some(action)
    }
}

/// The argument that names an element, and its value.
fn handle(arguments: &Map<String, Value>) -> Option<(&'static str, String)> {
    HANDLES.into_iter().find_map(|name| {
        let value = arguments.get(name)?;
        let handle = episode_reader::written(value);
        page::is_handle(&handle).then_some((name, handle))
    })
}

/// Whether `go_back` or `goBack` has one of these words.
pub fn has_word(name: &str, words: &[&str]) -> bool {
    let spaced =
        name.chars().flat_map(|it| [it.is_uppercase().then_some(' '), Some(it.to_ascii_lowercase())]);
    spaced
        .flatten()
        .collect::<String>()
        .split(|it: char| !it.is_alphanumeric())
        .any(|word| words.contains(&word))
}
