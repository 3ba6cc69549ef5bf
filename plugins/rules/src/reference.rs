//! The criteria that compare a subject's tool calls with the reference's.

use outrigger_plugin::score::{Judgement, Subject};
use outrigger_plugin::{ToolArgument, ToolCall, same_value};
use serde_json::{Map, Value};

pub enum Comparison<'a> {
    CallsTool(&'a str),
    Argument(&'a ToolArgument),
    NoExtraCalls,
    SameCalls,
}

pub fn judge(subject: &Subject, comparison: &Comparison) -> Judgement {
    let Some(reference) = &subject.reference else {
        return Judgement::abstain("there is no reference to compare with");
    };
    let wanted = &reference.tool_calls;
    if wanted.iter().any(|call| call.parsed_arguments().is_none()) {
        return Judgement::abstain("the reference's arguments are not a JSON object");
    }
    let made: Vec<_> =
        subject.episode.own_replies().flat_map(|(_, reply)| reply.tool_calls.clone()).collect();
    let holds = match comparison {
        Comparison::CallsTool(tool) => made.iter().any(|call| call.name == *tool),
        Comparison::Argument(argument) => {
            let to_tool = wanted.iter().filter(|call| call.name == argument.tool);
            each_has_a_partner(to_tool, &made, |want, call| same_argument(argument, want, call))
        }
        Comparison::NoExtraCalls => each_has_a_partner(&made, wanted, |call, want| call.name == want.name),
        Comparison::SameCalls => made.len() == wanted.len() && each_has_a_partner(wanted, &made, same_call),
    };
    Judgement::new(f64::from(holds), format!("made {}; the reference made {}", list(&made), list(wanted)))
}

/// Whether every call matches a candidate of its own, in any order.
fn each_has_a_partner<'a>(
    calls: impl IntoIterator<Item = &'a ToolCall>,
    candidates: &[ToolCall],
    matches: impl Fn(&ToolCall, &ToolCall) -> bool,
) -> bool {
    let mut free: Vec<_> = candidates.iter().collect();
    calls.into_iter().all(|call| {
        let partner = free.iter().position(|candidate| matches(call, candidate));
        partner.map(|index| free.swap_remove(index)).is_some()
    })
}

fn same_argument(argument: &ToolArgument, wanted: &ToolCall, made: &ToolCall) -> bool {
    let value = |call: &ToolCall| Some(value_at(&call.parsed_arguments()?, &argument.name));
    made.name == wanted.name
        && value(wanted).zip(value(made)).is_some_and(|(wanted, made)| same_value(&wanted, &made))
}

/// `ticket.team` is the `team` of `ticket`, unless a key has that whole name.
fn value_at(arguments: &Map<String, Value>, name: &str) -> Value {
    let inner = || {
        let mut splits = name.match_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
        splits.find_map(|(key, rest)| Some(value_at(arguments.get(key)?.as_object()?, rest)))
    };
    arguments.get(name).cloned().or_else(inner).unwrap_or_default()
}

fn same_call(wanted: &ToolCall, made: &ToolCall) -> bool {
    let arguments = wanted.parsed_arguments().zip(made.parsed_arguments());
    made.name == wanted.name
        && arguments.is_some_and(|(wanted, made)| same_value(&wanted.into(), &made.into()))
}

fn list(calls: &[ToolCall]) -> String {
    if calls.is_empty() {
        return "no tool call".into();
    }
    calls.iter().map(ToolCall::written).collect::<Vec<_>>().join(", ")
}
