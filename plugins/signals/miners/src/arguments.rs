//! Calls that the offered tools cannot take.

use outrigger_plugin::Finding;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::kind::{BROKEN_ARGUMENTS, SCHEMA_VIOLATION, UNKNOWN_TOOL};
use crate::schema::{self, Strictness};
use crate::step::Step;
use crate::story::Story;

pub fn find(story: &Story) -> Vec<Finding> {
    let tools = &story.episode.tools;
    let offered: FxHashMap<_, _> = tools.iter().map(|tool| (tool.name.as_str(), &tool.parameters)).collect();
    let mut schemas: FxHashMap<&str, Value> = FxHashMap::default();
    let check = |step: &Step| {
        let Some((name, parameters)) = offered.get_key_value(step.call.name.as_str()) else {
            let is_unknown = !offered.is_empty();
            let kind =
                if is_unknown { Some(UNKNOWN_TOOL) } else { is_broken(step).then_some(BROKEN_ARGUMENTS) };
            return Some(kind?.at(step.turn, &step.call.written()));
        };
        let Some(arguments) = &step.arguments else {
            let wants_json = !parameters.is_empty() || is_broken(step);
            return wants_json.then(|| BROKEN_ARGUMENTS.at(step.turn, &step.call.written()));
        };
        let schema =
            schemas.entry(name).or_insert_with(|| serde_json::from_str(parameters).unwrap_or_default());
        let problem = schema::violation(schema, arguments, Strictness::Exact)?;
        // Many tools take "7" for 7.
        let is_sure =
            step.failure.is_some() || schema::violation(schema, arguments, Strictness::Lenient).is_some();
        let finding = SCHEMA_VIOLATION.hint_unless(is_sure).at(step.turn, &step.call.written());
        Some(Finding { advice: Some(problem), ..finding })
    };
    story.steps.iter().filter_map(check).collect()
}

/// A tool with no schema may take free text, so only what set out to be JSON counts.
fn is_broken(step: &Step) -> bool {
    step.arguments.is_none() && step.call.arguments.trim_start().starts_with('{')
}
