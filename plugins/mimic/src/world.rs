//! Answers a call from the conversation so far, and from what was learnt.

use std::collections::BTreeMap;

use outrigger_plugin::{ToolCall, same_value};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::behaviour::Behaviour;
use crate::call::{self, Call, Changes, Past};
use crate::condition::Condition;
use crate::conversation::Conversation;
use crate::examples::Examples;
use crate::handover::Handover;
use crate::layout::Layout;
use crate::memory::Memory;
use crate::record::Kind;
use crate::rule::{self, Rule};

#[derive(Serialize, Deserialize)]
pub struct World {
    pub tools: BTreeMap<String, Tool>,
    pub effects: Vec<Effect>,
    pub handovers: BTreeMap<String, Handover>,
    pub examples: Examples,
    #[serde(skip)]
    pub memory: Memory,
}

#[derive(Serialize, Deserialize)]
pub struct Tool {
    pub behaviours: Vec<Behaviour>,
    /// Where one of these holds, its rule over the arguments alone is not trusted.
    pub doubts: Vec<Condition>,
    /// For a look-up among the user's own things, what it says of one that they do not have.
    pub miss: Option<Behaviour>,
    /// Whether its results change by themselves.
    pub is_restless: bool,
    pub layout: Layout,
}

/// What a tool does to a record that its result does not show.
#[derive(Serialize, Deserialize)]
pub struct Effect {
    pub tool: String,
    pub kind: Kind,
    pub rule: Rule,
}

/// A result's text, and whether the protocol marks it as an error.
type Reply = (String, bool);

impl World {
    /// One line of JSON, and then the memory.
    pub fn write(&self) -> serde_json::Result<Vec<u8>> {
        Ok(format!("{}\n{}", serde_json::to_string(self)?, self.memory.0).into())
    }

    pub fn read(bytes: Vec<u8>) -> Option<Self> {
        let mut text = String::from_utf8(bytes).ok()?;
        let world = serde_json::from_str(text.drain(..=text.find('\n')?).as_str()).ok()?;
        Some(Self { memory: Memory(text), ..world })
    }

    /// Or else why it cannot say.
    pub fn answer(&self, conversation: &Conversation, call: &ToolCall) -> Result<Reply, &'static str> {
        let arguments = Value::Object(call.parsed_arguments().ok_or("the arguments are not a JSON object")?);
        if let Some(reply) = planted(&call.name, &arguments, conversation) {
            return Ok(reply);
        }
        if self.handovers.get(&call.name).is_some_and(|handover| handover.is_final) {
            return Ok(Reply::default());
        }
        let tool = self.tools.get(&call.name).ok_or("the traffic has no call of this tool")?;
        if tool.is_restless {
            return Err("its results change by themselves");
        }
        let past = conversation.past();
        let reply =
            |it: &Behaviour| Some((tool.layout.write(&self.behave(it, &arguments, past)?), it.is_marked));
        let behave = |is_wanted: fn(&Behaviour) -> bool| {
            tool.behaviours.iter().filter(|it| is_wanted(it)).find_map(reply)
        };
        let is_in_doubt =
            || tool.doubts.iter().any(|it| it.holds(&rule::scene(&arguments, None), past, &self.memory));
        behave(|it| it.condition.is_some())
            .or_else(|| repeated(&call.name, &arguments, past.calls))
            .or_else(|| behave(|it| it.condition.is_none() && it.subject.is_some()))
            .or_else(|| self.remembered(&call.name, &arguments, past))
            .or_else(|| {
                behave(|it| it.condition.is_none() && it.subject.is_none()).filter(|_| !is_in_doubt())
            })
            .or_else(|| reply(tool.miss.as_ref().filter(|_| is_unplanted(&call.name, &arguments, past))?))
            .ok_or("neither this conversation nor the traffic shows what it would give")
    }

    fn behave(&self, behaviour: &Behaviour, arguments: &Value, past: Past) -> Option<Value> {
        let record = match &behaviour.subject {
            Some(subject) => Some(self.record(&subject.kind, &subject.id(arguments)?, past.calls)?),
            None => None,
        };
        let scene = rule::scene(arguments, record.as_ref());
        let applies = behaviour.condition.as_ref().is_none_or(|it| it.holds(&scene, past, &self.memory));
        behaviour.rule.apply(&scene).filter(|_| applies)
    }

    /// The record as it stands. None if it was never seen, or if a change has done to it what is not known.
    fn record(&self, kind: &Kind, id: &str, calls: &[Call]) -> Option<Value> {
        let (seen, changes) = kind.last_seen(id, calls);
        changes.into_iter().try_fold(
            seen.cloned().or_else(|| self.memory.record(kind, id))?,
            |record, change| {
                let effect =
                    self.effects.iter().find(|it| it.tool == change.tool && it.kind.is_like(kind))?;
                effect.rule.apply(&rule::scene(&change.arguments, Some(&record)))
            },
        )
    }

    /// What the task has planted overrules the traffic.
    fn remembered(&self, tool: &str, arguments: &Value, past: Past) -> Option<Reply> {
        let ((text, is_marked), named) = (self.memory.result(tool, arguments)?, call::ids(arguments));
        let is_stale = Changes::of(past.calls).bear_on(&named, &call::ids(&call::parse(text)));
        let is_planted = !named.is_empty() && named.iter().all(|id| past.has_planted(id));
        (!is_stale && !is_planted).then(|| (text.into(), is_marked))
    }
}

/// What the task planted for this call, if the agent has changed nothing that bears on it.
fn planted(tool: &str, arguments: &Value, conversation: &Conversation) -> Option<Reply> {
    let mut planted = conversation.past().planted.iter();
    let call = planted.find(|call| call.tool == tool && same_value(&call.arguments, arguments))?;
    (!Changes::of(conversation.since_opening()).bear_on(&call.named, &call.shown))
        .then(|| (call.text.clone(), call.is_marked))
}

/// Whether the task has planted what this tool finds, and the call asks for something else.
fn is_unplanted(tool: &str, arguments: &Value, past: Past) -> bool {
    let found = || past.calls.iter().filter(|call| call.tool == tool && !call.is_error);
    past.planted.iter().any(|call| call.tool == tool && !call.is_error)
        && !found().any(|call| same_value(&call.arguments, arguments))
}

/// What the same call gave earlier in the conversation, if nothing since bears on it. An error that it
/// gave may have been a passing one, but a world has no outages, so the error stands.
fn repeated(tool: &str, arguments: &Value, calls: &[Call]) -> Option<Reply> {
    let at = calls.iter().rposition(|call| call.tool == tool && call.arguments == *arguments)?;
    let call = &calls[at];
    (!Changes::of(&calls[at..]).bear_on(&call.named, &call.shown))
        .then(|| (call.text.clone(), call.is_marked))
}
