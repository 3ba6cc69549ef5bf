//! Runs every miner over an episode, and weighs what they find together.

use episode_reader::{Story, with_commands_as_calls};
use outrigger_plugin::{Episode, Feedback, Finding};
use rustc_hash::FxHashMap;

use crate::kind::{FEEDBACK, SETTLES};
use crate::{
    arguments, claims, corrected, errors, loops, progress, replies, risk, sources, support, undoing, user,
};

/// More findings of one kind would tell nothing new.
pub const MOST_OF_A_KIND: usize = 6;

/// Every signal in the episode, in order of turn.
pub fn findings(episode: &Episode) -> Vec<Finding> {
    let episode = &*with_commands_as_calls(episode);
    let story = Story::of(episode);
    let miners = [
        errors::find,
        arguments::find,
        sources::find,
        loops::find,
        undoing::find,
        claims::find,
        replies::find,
        support::find,
        progress::find,
        risk::changes,
    ];
    let mut findings: Vec<_> = miners.iter().flat_map(|find| find(&story)).collect();
    let corrected = corrected::find(&story);
    let objections = user::objections(&story, &corrected);
    findings.extend(corrected.into_iter().chain(objections));
    findings.retain(|finding| story.is_reply(finding.turn));
    findings.extend(user::acceptance(&story, &findings));
    let mut findings = thinned(findings);
    findings.extend(risk::overall(&story, &findings));
    findings.extend(episode.feedback.iter().filter_map(|feedback| from_feedback(episode, feedback)));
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

fn from_feedback(episode: &Episode, feedback: &Feedback) -> Option<Finding> {
    let score = feedback.correction.as_ref().map(|_| 0.0).or(feedback.score)?;
    let quote = match (&feedback.correction, &feedback.outcome) {
        (Some(_), _) => "a correction was given".into(),
        (None, Some(outcome)) => outcome.clone(),
        (None, None) => format!("scored {score}"),
    };
    Some(FEEDBACK.scaled(1.0 - 2.0 * score).at(episode.turn_of(feedback)?, &quote))
}
