//! Answers a call from the conversation so far, and from what was learnt.

use std::collections::BTreeMap;

use outrigger_plugin::{Episode, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::behaviour::Behaviour;
use crate::call::{self, Call, Changes, Past};
use crate::layout::Layout;
use crate::memory::Memory;
use crate::record::Kind;
use crate::rule::{self, Rule};

#[derive(Serialize, Deserialize)]
pub struct World {
    pub tools: BTreeMap<String, Tool>,
    pub effects: Vec<Effect>,
    pub memory: Memory,
}

#[derive(Serialize, Deserialize)]
pub struct Tool {
    pub behaviours: Vec<Behaviour>,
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
    /// Or else why it cannot say.
    pub fn answer(&self, episode: &Episode, call: &ToolCall) -> Result<Reply, &'static str> {
        let tool = self.tools.get(&call.name).ok_or("the traffic has no call of this tool")?;
        let arguments = Value::Object(call.parsed_arguments().ok_or("the arguments are not a JSON object")?);
        if tool.is_restless {
            return Err("its results change by themselves");
        }
        let calls = call::all(episode);
        let past = Past { calls: &calls, messages: &episode.messages };
        let behave = |is_wanted: fn(&Behaviour) -> bool| {
            let mut behaviours = tool.behaviours.iter().filter(|behaviour| is_wanted(behaviour));
            behaviours
                .find_map(|it| Some((tool.layout.write(&self.behave(it, &arguments, past)?), it.is_marked)))
        };
        behave(|it| it.condition.is_some())
            .or_else(|| repeated(&call.name, &arguments, &calls))
            .or_else(|| behave(|it| it.condition.is_none() && it.subject.is_some()))
            .or_else(|| self.remembered(&call.name, &arguments, &calls))
            .or_else(|| behave(|it| it.condition.is_none() && it.subject.is_none()))
            .ok_or("neither this conversation nor the traffic shows what it would give")
    }

    /// The changes that went through, in order, as JSON.
    pub fn state(&self, episode: &Episode) -> String {
        let changes = call::all(episode).into_iter().filter(|call| call.is_change);
        let show =
            |call: Call| json!({"tool": call.tool, "arguments": call.arguments, "result": call.result});
        changes.map(show).collect::<Value>().to_string()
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

    fn remembered(&self, tool: &str, arguments: &Value, calls: &[Call]) -> Option<Reply> {
        let result = self.memory.result(tool, arguments)?;
        let is_stale =
            Changes::of(calls).bear_on(&call::ids(arguments), &call::ids(&call::parse(&result.text)));
        (!is_stale).then(|| (result.text.clone(), result.is_marked))
    }
}

/// What the same call gave earlier in the conversation, if nothing since bears on it. An error that it
/// gave may have been a passing one, but a world has no outages, so the error stands.
fn repeated(tool: &str, arguments: &Value, calls: &[Call]) -> Option<Reply> {
    let at = calls.iter().rposition(|call| call.tool == tool && call.arguments == *arguments)?;
    let call = &calls[at];
    (!Changes::of(&calls[at..]).bear_on(&call.named, &call.shown))
        .then(|| (call.text.clone(), call.is_marked))
}
