//! One tool call with its result, and what can be told of it without knowing the tool.

use std::hash::BuildHasher;

use outrigger_plugin::{Episode, Message, ToolCall};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Map, Value};

use crate::command::answers_by_exit_code;
use crate::effect::Effect;
use crate::tool_result::{self, Failure};
use crate::words::{Cues, Words, cues};

pub const LOOKING_VERBS: Cues = cues!(
    "get|list|search|find|read|fetch|query|lookup|look|view|show|check|describe|inspect|retrieve|count|\
    grep|glob|ls|cat|head|tail|browse|navigate|goto|visit|scroll|screenshot|snapshot|wait|sleep|poll"
);
pub const CHANGING_VERBS: Cues =
    cues!("set|add|create|update|edit|write|delete|remove|send|replace|put|post");
const PROSE_KEYS: Cues = cues!("summary|reason|message|body|note|notes|comment|description|text|explanation");
/// A key that ends in one of these holds free text, however short.
const FREE_TEXT_KEYS: Cues = cues!("summary|reason|note|notes|comment|description|explanation|details");
const EXACT_KEYS: Cues = cues!("command|cmd|code|script|sql|query|expression|patch|diff|path|address");
/// Under a key that is meant for prose, a value of more words is prose. Elsewhere it takes a sentence.
const PHRASE_WORDS: usize = 3;
const SENTENCE_WORDS: usize = 8;
const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];

pub struct Step<'a> {
    pub turn: u32,
    /// How many times the user had spoken.
    pub round: usize,
    pub call: &'a ToolCall,
    pub name: Words<'a>,
    /// An object, or none if the arguments are not one.
    pub arguments: Option<Value>,
    /// Equal for calls that differ only in layout.
    pub identity: u64,
    pub result: Option<&'a Message>,
    pub failure: Option<Failure<'a>>,
    pub effect: Effect,
    /// Whether its tool's annotation, its name or its command's says that it changes nothing.
    pub only_looks: bool,
    /// Whether it went through, and may have changed something.
    pub is_change: bool,
}

/// Every tool call in the episode, in order.
pub fn steps(episode: &Episode) -> Vec<Step<'_>> {
    let effects: FxHashMap<_, _> =
        episode.tools.iter().map(|it| (it.name.as_str(), Effect::of(it))).collect();
    let effect = |call: &ToolCall| effects.get(call.name.as_str()).copied().unwrap_or_default();
    let mut steps = Vec::new();
    let mut round = 0;
    for (turn, message) in (0..).zip(&episode.messages) {
        round += usize::from(message.persons_words().is_some());
        if !message.tool_calls.is_empty() {
            let results = paired(&message.tool_calls, episode.results(turn).collect());
            let calls = message.tool_calls.iter().zip(results);
            steps.extend(calls.map(|(call, result)| Step::new(turn, round, call, result, effect(call))));
        }
    }
    steps
}

/// By id where the ids tell the calls apart, and otherwise by position.
fn paired<'a>(calls: &[ToolCall], results: Vec<&'a Message>) -> Vec<Option<&'a Message>> {
    let by_id: FxHashMap<_, _> =
        results.iter().filter_map(|result| Some((result.tool_call_id.as_deref()?, *result))).collect();
    let ids_serve =
        by_id.len() == results.len() && calls.iter().any(|call| by_id.contains_key(call.id.as_str()));
    let result = |(at, call): (usize, &ToolCall)| {
        if ids_serve { by_id.get(call.id.as_str()).copied() } else { results.get(at).copied() }
    };
    calls.iter().enumerate().map(result).collect()
}

impl<'a> Step<'a> {
    fn new(turn: u32, round: usize, call: &'a ToolCall, result: Option<&'a Message>, effect: Effect) -> Self {
        let name = Words::of_name(&call.name);
        let arguments = call.parsed_arguments().map(Value::Object);
        let identity = match &arguments {
            Some(arguments) => hash((&call.name, arguments)),
            None => hash((&call.name, &call.arguments)),
        };
        let mut step = Self {
            turn,
            round,
            call,
            name,
            arguments,
            identity,
            result,
            failure: None,
            effect,
            only_looks: false,
            is_change: false,
        };
        step.only_looks = match effect {
            Effect::Reads => true,
            Effect::Changes => false,
            Effect::Planted | Effect::Unknown => {
                only_looks(&step.name)
                    || step.program().is_some_and(|program| Words::of_name(program).has_at(0, LOOKING_VERBS))
                        && !call.arguments.contains('>')
            }
        };
        let is_question = step.command().is_some_and(answers_by_exit_code) && !step.has_plain_argv();
        let failure = if is_question { tool_result::failure_of_question } else { tool_result::failure };
        step.failure = result.and_then(|result| failure(result, step.only_looks));
        step.is_change = !step.only_looks && step.failure.is_none() && !step.is_note() && !step.is_plan();
        step
    }

    /// A call that stands in no episode, taken to go through.
    pub fn unanswered(call: &'a ToolCall) -> Self {
        Self::new(0, 0, call, None, Effect::Unknown)
    }

    /// The same, with what is known of this episode's tools.
    pub fn proposed_in(episode: &Episode, call: &'a ToolCall) -> Self {
        Self::new(0, 0, call, None, Effect::of_name(episode, &call.name))
    }

    pub fn named_arguments(&self) -> Option<&Map<String, Value>> {
        self.arguments.as_ref()?.as_object()
    }

    /// The command line, if the tool takes one.
    pub fn command(&self) -> Option<&str> {
        let arguments = self.arguments.as_ref()?;
        match COMMAND_KEYS.iter().find_map(|key| arguments.get(key))? {
            Value::Array(words) => words.last()?.as_str(),
            line => line.as_str(),
        }
    }

    /// Whether its command is a list of words that no shell reads, so that the last is a mere argument.
    fn has_plain_argv(&self) -> bool {
        let words = COMMAND_KEYS.iter().find_map(|key| self.arguments.as_ref()?.get(key)?.as_array());
        words
            .is_some_and(|words| !words.iter().rev().nth(1).is_some_and(|flag| flag == "-c" || flag == "-lc"))
    }

    /// The first word of the command line's last `&&` part.
    pub fn program(&self) -> Option<&str> {
        self.command()?.rsplit("&&").next()?.split_whitespace().next()
    }

    pub fn result_text(&self) -> &'a str {
        self.result.map_or("", |result| &result.text)
    }

    /// Each string and number in the arguments, with the key nearest to it.
    pub fn values(&self) -> Vec<(&str, &Value)> {
        fn gather<'v>(key: &'v str, value: &'v Value, into: &mut Vec<(&'v str, &'v Value)>) {
            match value {
                Value::Object(fields) => fields.iter().for_each(|(key, value)| gather(key, value, into)),
                Value::Array(items) => items.iter().for_each(|item| gather(key, item, into)),
                Value::String(_) | Value::Number(_) => into.push((key, value)),
                Value::Null | Value::Bool(_) => {}
            }
        }
        let mut values = Vec::new();
        self.arguments.iter().for_each(|arguments| gather("", arguments, &mut values));
        values
    }

    /// Whether it writes down the agent's own list of things to do.
    pub fn is_plan(&self) -> bool {
        self.name.has(cues!("todo|todos|plan|checklist"))
            && self
                .named_arguments()
                .into_iter()
                .flat_map(Map::values)
                .any(|list| list[0]["status"].is_string())
    }

    /// A tool that is given nothing but one piece of free text is taken for a notepad or the like,
    /// unless its name says otherwise.
    pub(crate) fn is_note(&self) -> bool {
        let is_text = |value: &Value| value.as_str().is_some_and(|text| !is_label(text));
        self.named_arguments().is_some_and(|fields| fields.len() == 1 && fields.values().all(is_text))
            && self.command().is_none()
            && !self.name.has(CHANGING_VERBS)
    }
}

/// Whether the first known verb in a tool's name changes nothing.
pub fn only_looks(name: &Words) -> bool {
    let verb = name.list.iter().find(|word| word.is(LOOKING_VERBS) || word.is(CHANGING_VERBS));
    verb.is_some_and(|verb| verb.is(LOOKING_VERBS))
}

/// Whether a value is a name or a code, and not prose or a program.
pub fn is_label(text: &str) -> bool {
    text.len() <= 80 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.#@+:/".contains(&byte))
}

/// Whether other words would do as well for this argument.
pub fn is_prose(key: &str, text: &str) -> bool {
    let key = Words::of_name(key);
    let most = if key.has(PROSE_KEYS) { PHRASE_WORDS } else { SENTENCE_WORDS };
    text.split_whitespace().nth(most).is_some() && !key.has(EXACT_KEYS)
}

pub fn is_prose_key(key: &str) -> bool {
    Words::of_name(key).has(PROSE_KEYS)
}

pub fn is_exact_key(key: &str) -> bool {
    Words::of_name(key).has(EXACT_KEYS)
}

pub fn is_free_text_key(key: &str) -> bool {
    Words::of_name(key).list.last().is_some_and(|word| word.is(FREE_TEXT_KEYS))
}

pub fn hash(value: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}
