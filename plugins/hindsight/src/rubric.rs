//! Drafts the criteria that a failure mode's lessons have in common.

use std::collections::BTreeMap;

use outrigger_plugin::{Criterion, ToolArgument};

use crate::lesson::{Lesson, facts, is_label, mentions, text_of};

/// Asks for the accepted tools, and for the arguments that have one right value.
pub fn criteria(lessons: &[Lesson]) -> Vec<Criterion> {
    let Some(first) = lessons.first() else { return Vec::new() };
    let tools = first.tools().into_iter().map(|tool| Criterion::CallsTool(tool.into()));
    let arguments = exact_arguments(lessons).into_iter().map(Criterion::ArgumentAsReference);
    tools.chain(arguments).collect()
}

/// Leaves out arguments that mostly hold prose, such as a summary, where other words would do as well.
fn exact_arguments(lessons: &[Lesson]) -> Vec<ToolArgument> {
    let mut votes: BTreeMap<(&str, String), i32> = BTreeMap::new();
    for lesson in lessons {
        let known = text_of(lesson.opening.iter());
        for call in &lesson.action.tool_calls {
            for (name, value) in call.parsed_arguments().into_iter().flatten() {
                let is_exact = |fact: &String| is_label(fact) || mentions(&known, fact);
                *votes.entry((&call.name, name)).or_default() +=
                    if facts(&value).iter().all(is_exact) { 1 } else { -1 };
            }
        }
    }
    let exact = votes.into_iter().filter(|(_, votes)| *votes >= 0);
    exact.map(|((tool, name), _)| ToolArgument { tool: tool.into(), name }).collect()
}
