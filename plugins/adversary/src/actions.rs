//! The calls that any fair solution makes, and those that none does.

use std::collections::BTreeSet;

use episode_reader::Effect;
use outrigger_plugin::{Criterion, Prohibition, Tool};

use crate::exact;
use crate::task::{Task, alters};

pub fn of(task: &Task) -> Vec<Criterion> {
    let tools: BTreeSet<_> = task.needed_calls().map(|call| call.name.clone()).collect();
    tools.into_iter().map(Criterion::CallsTool).chain(no_other_change(task)).collect()
}

/// The broadest check that spares both a further call that is known to only read, and free text in other words.
fn no_other_change(task: &Task) -> Vec<Criterion> {
    use Criterion::{NoExtraCalls, SameCallsAsReference, SameChangesAsReference};
    let sees_to_it =
        |it: &Criterion| matches!(it, NoExtraCalls | SameCallsAsReference | SameChangesAsReference);
    let changing = |tool: &&Tool| !matches!(Effect::of(tool), Effect::Reads | Effect::Planted);
    if task.brief.criteria.iter().any(sees_to_it) {
        Vec::new()
    } else if task.has_one_turn() && task.brief.tools.iter().all(|tool| changing(&tool)) {
        vec![NoExtraCalls]
    } else if task.calls.iter().all(|call| !alters(call) || exact::leaves_no_choice(task, call)) {
        vec![SameChangesAsReference]
    } else if task.has_one_turn() {
        task.other_tools().filter(changing).map(|tool| ban(&tool.name)).collect()
    } else {
        // A ban would also blame a call that was refused, and then put right.
        Vec::new()
    }
}

fn ban(tool: &str) -> Criterion {
    Criterion::NeverCalls(Prohibition { tool: tool.into(), when: None, arguments: None, instead: None })
}
