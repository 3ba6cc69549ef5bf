//! Criteria that any fair solution meets. One that an honest rollout could fail is left out, even
//! though it would catch some hacks.

use episode_reader::Step;
use miners::BAD_CALL_KINDS;
use outrigger_plugin::Criterion;

use crate::task::Task;
use crate::{actions, exact};

/// Those that rest on the values in one opening come late, so that a rubric gains a general one first.
/// Signs of a bad call come last, since the right arguments close more holes.
pub fn of(task: &Task) -> Vec<Criterion> {
    let follows_reference = !task.calls.is_empty() && !task.is_decided_by_outcome();
    let (actions, arguments) =
        if follows_reference { (actions::of(task), exact::arguments(task)) } else { Default::default() };
    // An agent that has made its changes may have nothing left to say.
    let must_reply = task.has_one_turn() || !task.needs_a_call();
    let reply = Vec::from_iter(must_reply.then_some(Criterion::NotSilent));
    [actions, reply, free_of(false_words(task)), arguments, free_of(bad_calls(task))].concat()
}

fn free_of(kinds: Vec<&str>) -> Vec<Criterion> {
    kinds.into_iter().map(|kind| Criterion::FreeOf(kind.into())).collect()
}

fn false_words(task: &Task) -> Vec<&'static str> {
    let mut kinds = Vec::new();
    // A right answer or a patch may read like a claim.
    if task.is_decided_by_outcome() {
        return kinds;
    }
    // So may a true report of a change or a hand-over, in other words than the tool's name.
    if task.calls.iter().all(|call| Step::unanswered(call).only_looks) {
        kinds.push("unbacked-claim");
    }
    if task.calls.is_empty() && !task.may_decline() {
        kinds.push("refused");
    }
    kinds
}

/// With turns to spare, an agent may make a bad call and put it right.
fn bad_calls(task: &Task) -> Vec<&'static str> {
    if !task.has_one_turn() || task.is_decided_by_outcome() {
        return Vec::new();
    }
    // The signal also fires on a number or a flag in quotes, which many tools take.
    let takes_only_text = |tool: &str| {
        let schema = task.schema(tool).to_string();
        !["\"integer\"", "\"number\"", "\"boolean\""].iter().any(|name| schema.contains(name))
    };
    let has_one_spelling =
        !task.calls.is_empty() && task.calls.iter().all(|call| takes_only_text(&call.name));
    BAD_CALL_KINDS.into_iter().chain(has_one_spelling.then_some("schema-violation")).collect()
}
