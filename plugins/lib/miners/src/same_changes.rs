//! The criterion `same-changes-as-reference`.

use episode_reader::{Step, is_free_text_key, is_prose, is_prose_key, sets_again, steps};
use outrigger_plugin::score::Judgement;
use outrigger_plugin::{Episode, Message, mentions, plain, same_value};
use serde_json::Value;

/// Each change is compared with each of the reference's.
const MOST_CHANGES: usize = 256;

/// 1 if the episode's own changes are the reference's, each as often. Their order is free, except where
/// one overwrites another. A call with no result is taken to go through, as the reference's are. Any call
/// is a change unless it is known to be harmless.
pub fn same_changes(episode: &Episode, reference: Option<&Message>) -> Judgement {
    let Some(reference) = reference else {
        return Judgement::abstain("there is no reference to compare with");
    };
    let (wanted, look_ups): (Vec<_>, Vec<_>) =
        reference.tool_calls.iter().map(|call| Step::proposed_in(episode, call)).partition(Step::alters);
    if wanted.len() > MOST_CHANGES {
        return Judgement::abstain(format!("the reference makes over {MOST_CHANGES} changes"));
    }
    let is_own = |step: &Step| episode.replies.binary_search(&step.turn).is_ok();
    let mut missing: Vec<_> = wanted.iter().collect();
    for made in steps(episode).iter().filter(|step| is_own(step) && !step.is_harmless(episode, &look_ups)) {
        let fault = |why: &str| Judgement {
            turn: Some(made.turn),
            quote: made.call.written(),
            ..Judgement::new(0.0, format!("called {} {why}", made.call.name))
        };
        let Some(at) = missing.iter().position(|wanted| is_same(episode, wanted, made)) else {
            return fault(match made.alters() {
                true => "to make a change that the reference does not make",
                false => {
                    "with no need, and it is not known to only read; if it does, add it to tools.read_only"
                }
            });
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
    // A message that the user did not dictate may be put in any words, however short it is.
    let is_dictated = |text: &str| {
        let mut said = episode.messages.iter().filter_map(|message| message.persons_words());
        said.any(|words| mentions(&plain(&words), &plain(text)))
    };
    let is_free = |key: &str, text: &str| {
        (is_prose(key, text)
            || is_free_text_key(key)
            || is_prose_key(key) && text.contains(' ') && !is_dictated(text))
            && !is_listed(text)
    };
    wanted.call.name == made.call.name
        && match (&wanted.arguments, &made.arguments) {
            (Some(wanted), Some(made)) => fits("", wanted, made, &is_free),
            _ => wanted.call.arguments.trim() == made.call.arguments.trim(),
        }
}

/// The reference alone says what is prose, so a rollout cannot loosen the comparison.
fn fits(key: &str, wanted: &Value, made: &Value, is_free: &impl Fn(&str, &str) -> bool) -> bool {
    match (wanted, made) {
        // A field that is left out reads as null.
        (Value::Object(left), Value::Object(right)) => {
            let extra = right.keys().filter(|key| !left.contains_key(*key));
            left.keys().chain(extra).all(|key| fits(key, &wanted[key], &made[key], is_free))
        }
        (Value::Array(wanted), Value::Array(made)) => {
            wanted.len() == made.len() && wanted.iter().zip(made).all(|(w, m)| fits(key, w, m, is_free))
        }
        (Value::String(wanted), Value::String(made)) if is_free(key, wanted) => !made.trim().is_empty(),
        _ => same_value(wanted, made),
    }
}
