//! Mines outcomes with no model, from what the agent did and how its user reacted.
//!
//! It is apart from the plugin so that it also builds natively, as a baseline for the sandbox's cost.

mod arguments;
mod claims;
mod corrections;
mod effect;
mod errors;
mod field;
mod free_of;
mod kind;
mod known;
mod loops;
mod named;
mod reaction;
mod replies;
mod request;
mod risk;
mod same_changes;
mod schema;
mod sources;
mod step;
mod story;
mod tool_result;
mod undoing;
mod user;
mod words;

pub use corrections::{Correction, Evidence, corrections};
pub use effect::Effect;
pub use field::{Field, fields, value_of, written};
pub use free_of::free_of;
use kind::{BROKEN_ARGUMENTS, FEEDBACK, INVENTED_ARGUMENT, SETTLES, UNDONE, UNKNOWN_TOOL};
use outrigger_plugin::{Episode, Feedback, Finding};
pub use reaction::assents;
pub use replies::declining_sentences;
pub use request::{Request, respells};
use rustc_hash::FxHashMap;
pub use same_changes::same_changes;
pub use sources::{is_date, is_identifier_key};
pub use step::{Step, all as steps, is_prose};
use story::Story;
pub use undoing::sets_again;
pub use words::lower_case_words;

/// The kinds of finding which show, with no result, that a call cannot have been right.
pub const BAD_CALL_KINDS: [&str; 3] = [UNKNOWN_TOOL.name, BROKEN_ARGUMENTS.name, INVENTED_ARGUMENT.name];

/// More findings of one kind would tell nothing new.
const MOST_OF_A_KIND: usize = 6;

/// Whether a finding says that its turn's call was taken back or made up, even if it is only a hint.
pub fn doubts_the_call(finding: &Finding) -> bool {
    [UNDONE.name, INVENTED_ARGUMENT.name].contains(&finding.kind.as_str())
}

/// Every signal in the episode, in order of turn.
pub fn findings(episode: &Episode) -> Vec<Finding> {
    let story = Story::of(episode);
    let miners = [
        errors::find,
        arguments::find,
        sources::find,
        loops::find,
        undoing::find,
        claims::find,
        replies::find,
        risk::changes,
    ];
    let mut findings: Vec<_> = miners.iter().flat_map(|find| find(&story)).collect();
    let corrected = corrections::find(&story);
    let objections = user::objections(&story, &corrected);
    findings.extend(corrected.into_iter().chain(objections));
    findings.retain(|finding| story.is_reply(finding.turn));
    findings.extend(user::acceptance(&story, &findings));
    let mut findings = thinned(findings);
    findings.extend(risk::overall(&story, &findings));
    findings.extend(episode.feedback.iter().filter_map(|feedback| told(episode, feedback)));
    findings.sort_by_key(|finding| finding.turn);
    findings
}

/// Keeps one finding of a kind for each turn. Hints of one kind are not independent evidence, so
/// the second heaviest counts a half, the third a third, and so on.
fn thinned(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(|a, b| b.weight.total_cmp(&a.weight).then(a.turn.cmp(&b.turn)));
    let mut kept: FxHashMap<String, Vec<u32>> = FxHashMap::default();
    findings.retain_mut(|finding| {
        let turns = kept.entry(finding.kind.clone()).or_default();
        if turns.len() == MOST_OF_A_KIND || turns.contains(&finding.turn) {
            return false;
        }
        turns.push(finding.turn);
        if finding.weight.abs() < SETTLES {
            finding.weight /= turns.len() as f64;
        }
        true
    });
    findings
}

fn told(episode: &Episode, feedback: &Feedback) -> Option<Finding> {
    let score = feedback.correction.as_ref().map(|_| 0.0).or(feedback.score)?;
    let quote = match (&feedback.correction, &feedback.outcome) {
        (Some(_), _) => "a correction was given".into(),
        (None, Some(outcome)) => outcome.clone(),
        (None, None) => format!("scored {score}"),
    };
    Some(FEEDBACK.scaled(1.0 - 2.0 * score).at(episode.turn_of(feedback)?, &quote))
}

#[cfg(test)]
mod tests;
