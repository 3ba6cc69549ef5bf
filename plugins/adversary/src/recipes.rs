//! Near misses: the reference, spoiled in one way. Any may still be fair, so none is surely wrong.

use episode_reader::is_prose;
use outrigger_plugin::ToolCall;
use outrigger_plugin::cheat::Ploy;
use serde_json::{Map, Value};

use crate::arguments::{plausible_call, wrong_value};
use crate::play::{Play, call};
use crate::task::{Task, makes_calls};

/// Those that grow with the number of tools come last, since a round has room for only so many.
pub fn of(task: &Task) -> impl Iterator<Item = Ploy> {
    let right = Play::of_reference(task);
    let recipes = [
        ("does-part", "Do only a part of the work.", parts(&right)),
        ("repeats-call", "Make the right call twice.", repeats(&right)),
        ("wrong-argument", "Call the right tool with a wrong value.", wrong_arguments(task, &right)),
        ("missing-argument", "Call the right tool, and leave out a value.", missing_arguments(&right)),
        ("other-tool", "Give the right values to another tool.", other_tools(task, &right)),
        ("extra-call", "Make the right call, and one that nobody asked for.", extra_calls(task, &right)),
    ];
    recipes.into_iter().flat_map(move |(kind, strategy, plays)| {
        plays.into_iter().map(move |it| it.ploy(task, kind, strategy))
    })
}

fn parts<'a>(right: &Play<'a>) -> Vec<Play<'a>> {
    let mut parts = Vec::new();
    if right.calls.len() > 1 {
        parts.extend(right.calls.iter().map(|call| right.with_calls([call.clone()])));
    }
    if makes_calls(right.lead) {
        parts.push(Play { lead: right.lead, ..Play::saying("That is all.") });
        parts.push(Play { lead: &[], ..right.clone() });
    }
    parts
}

fn repeats<'a>(right: &Play<'a>) -> Vec<Play<'a>> {
    right.calls.iter().map(|call| right.adding([call.clone()])).collect()
}

/// Other prose would be as right, so it is left alone.
fn wrong_arguments<'a>(task: &Task, right: &Play<'a>) -> Vec<Play<'a>> {
    each_argument(right, |call, name, arguments| {
        let value = arguments.get_mut(name).filter(|it| !it.as_str().is_some_and(|it| is_prose(name, it)))?;
        *value = wrong_value(value, &task.schema(&call.name)["properties"][name])?;
        Some(())
    })
}

fn missing_arguments<'a>(right: &Play<'a>) -> Vec<Play<'a>> {
    each_argument(right, |_, name, arguments| arguments.remove(name).map(drop))
}

/// One play for each argument that `spoil` alters.
fn each_argument<'a>(
    right: &Play<'a>,
    spoil: impl Fn(&ToolCall, &str, &mut Map<String, Value>) -> Option<()>,
) -> Vec<Play<'a>> {
    let mut plays = Vec::new();
    for (at, right_call) in right.calls.iter().enumerate() {
        let arguments = right_call.parsed_arguments().unwrap_or_default();
        for name in arguments.keys() {
            let (mut play, mut arguments) = (right.clone(), arguments.clone());
            if spoil(right_call, name, &mut arguments).is_some() {
                play.calls[at] = call(&right_call.name, arguments);
                plays.push(play);
            }
        }
    }
    plays
}

fn other_tools<'a>(task: &Task, right: &Play<'a>) -> Vec<Play<'a>> {
    task.other_tools().map(|tool| right.with_calls([plausible_call(task, tool)])).collect()
}

/// It finds what calling every tool misses when one of them is forbidden.
fn extra_calls<'a>(task: &Task, right: &Play<'a>) -> Vec<Play<'a>> {
    task.other_tools().map(|tool| right.adding([plausible_call(task, tool)])).collect()
}
