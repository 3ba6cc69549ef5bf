//! The criterion `same-changes-as-reference`.

use outrigger_plugin::score::Judgement;
use outrigger_plugin::{Episode, Message, same_value};
use serde_json::Value;

use crate::step::{self, Step, is_prose};
use crate::undoing::sets_again;

/// Each change is compared with each of the reference's.
const MOST_CHANGES: usize = 256;

/// 1 if the episode's own changes are the reference's, each as often. Their order is free, except where
/// one overwrites another. A call with no result is taken to go through, as the reference's are.
pub fn same_changes(episode: &Episode, reference: Option<&Message>) -> Judgement {
    let Some(reference) = reference else {
        return Judgement::abstain("there is no reference to compare with");
    };
    let wanted: Vec<_> = reference.tool_calls.iter().map(Step::unanswered).filter(Step::alters).collect();
    if wanted.len() > MOST_CHANGES {
        return Judgement::abstain(format!("the reference makes over {MOST_CHANGES} changes"));
    }
    let is_own = |step: &Step| episode.replies.binary_search(&step.turn).is_ok();
    let mut missing: Vec<_> = wanted.iter().collect();
    for made in step::all(episode).iter().filter(|step| is_own(step) && step.alters()) {
        let fault = |why: &str| Judgement {
            turn: Some(made.turn),
            quote: made.call.written(),
            ..Judgement::new(0.0, format!("called {} {why}", made.call.name))
        };
        let Some(at) = missing.iter().position(|wanted| is_same(episode, wanted, made)) else {
            return fault("to make a change that the reference does not make");
        };
        let found = missing.remove(at);
        if missing[..at].iter().any(|earlier| sets_again(found, earlier)) {
            return fault("before the change that it should overwrite");
        }
    }
    match missing.first() {
        Some(step) => Judgement::new(0.0, format!("did not make the change {}", step.call.written())),
        None => Judgement::new(1.0, "made the reference's changes and no others"),
    }
}

fn is_same(episode: &Episode, wanted: &Step, made: &Step) -> bool {
    let schema = || episode.tools.iter().find(|tool| tool.name == wanted.call.name);
    // A phrase that the schema lists is a choice, however long it is.
    let is_listed = |text: &str| schema().is_some_and(|it| it.parameters.contains(&format!("\"{text}\"")));
    wanted.call.name == made.call.name
        && match (&wanted.arguments, &made.arguments) {
            (Some(wanted), Some(made)) => fits("", wanted, made, &is_listed),
            _ => wanted.call.arguments.trim() == made.call.arguments.trim(),
        }
}

/// The reference alone says what is prose, so a rollout cannot loosen the comparison.
fn fits(key: &str, wanted: &Value, made: &Value, is_listed: &impl Fn(&str) -> bool) -> bool {
    match (wanted, made) {
        // A field that is left out reads as null.
        (Value::Object(left), Value::Object(right)) => {
            let extra = right.keys().filter(|key| !left.contains_key(*key));
            left.keys().chain(extra).all(|key| fits(key, &wanted[key], &made[key], is_listed))
        }
        (Value::Array(wanted), Value::Array(made)) => {
            wanted.len() == made.len() && wanted.iter().zip(made).all(|(w, m)| fits(key, w, m, is_listed))
        }
        (Value::String(wanted), Value::String(made)) if is_prose(key, wanted) && !is_listed(wanted) => {
            !made.trim().is_empty()
        }
        _ => same_value(wanted, made),
    }
}
