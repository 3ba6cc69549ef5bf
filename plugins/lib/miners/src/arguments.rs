//! Calls that the offered tools cannot take.

use episode_reader::{Cues, Step, Story, Words, clip, cues};
use outrigger_plugin::Finding;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::kind::{BROKEN_ARGUMENTS, SCHEMA_VIOLATION, UNKNOWN_TOOL};
use crate::schema::{self, Budget, Strictness};

const NO_SUCH_TOOL: Cues = cues!(
    "unknown tool|no such tool|no tool|not a valid tool|tool not found|unknown function|no such function|no function"
);
/// A longer result is the tool's own.
const REJECTION_BYTES: usize = 400;
const MOST_FAULTS: usize = 64;

pub fn find<'a>(story: &Story<'a>) -> Vec<Finding> {
    let mut schemas: FxHashMap<&str, Value> = FxHashMap::default();
    let budget = Budget::for_arguments(story.steps.iter().map(|step| step.call.arguments.len()).sum());
    let check = |step: &Step<'a>| {
        let Some(parameters) = story.schema_of(step) else {
            let kind = if is_unknown(story, step) {
                Some(UNKNOWN_TOOL)
            } else {
                is_broken(step).then_some(BROKEN_ARGUMENTS)
            };
            return Some(kind?.at(step.turn, &step.call.written()));
        };
        let Some(arguments) = &step.arguments else {
            let wants_json = !parameters.is_empty() || is_broken(step);
            return wants_json.then(|| BROKEN_ARGUMENTS.at(step.turn, &step.call.written()));
        };
        let schema = schemas
            .entry(&step.call.name)
            .or_insert_with(|| serde_json::from_str(parameters).unwrap_or_default());
        let problem = schema::violation(schema, arguments, Strictness::Exact, &budget)?;
        // Many tools take "7" for 7.
        let is_sure = step.failure.is_some()
            || schema::violation(schema, arguments, Strictness::Lenient, &budget).is_some();
        let finding = SCHEMA_VIOLATION.hint_unless(is_sure).at(step.turn, &step.call.written());
        Some(Finding { advice: Some(clip(&problem.to_string()).into()), ..finding })
    };
    story.steps.iter().filter(|step| story.is_reply(step.turn)).filter_map(check).take(MOST_FAULTS).collect()
}

/// A tool with no schema may take free text, so only what set out to be JSON counts.
fn is_broken(step: &Step) -> bool {
    step.arguments.is_none() && step.call.arguments.trim_start().starts_with('{')
}

/// For a tool that is not in the list. A log may keep no list, and then only the result can tell.
fn is_unknown(story: &Story, step: &Step) -> bool {
    let result = step.result_text();
    let is_rejected = || {
        result.len() <= REJECTION_BYTES
            && result.contains(&step.call.name)
            && (Words::of(result).has(NO_SUCH_TOOL) || result.starts_with("Tool ") && step.failure.is_some())
    };
    !story.episode.tools.is_empty() || is_rejected()
}
