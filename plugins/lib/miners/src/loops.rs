//! Calls that teach the agent nothing: the same call, with the same result, for the same request.

use episode_reader::{Cues, Step, Story, Words, cues, hash};
use outrigger_plugin::Finding;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kind::{LOOP, REPEATED_CALL};

/// Tools that are rightly called over and over.
const PATIENT_TOOLS: Cues = cues!("wait|sleep|poll|scroll|press|next");
/// So are a button or a key of these names.
const PAGING: Cues = cues!("next|more|older|down|scroll|wait");
const BUTTON_BYTES: usize = 20;
const UNDER_WAY: Cues =
    cues!("pending|running|queued|in progress|processing|waiting|loading|not ready|starting");
/// A longer result is a record that has such a status, and no progress report.
const PROGRESS_REPORT_BYTES: usize = 200;
/// Waiting in vain for longer than this is a loop after all.
const MOST_POLLS: usize = 30;

pub fn find(story: &Story) -> Vec<Finding> {
    let mut findings = Vec::new();
    for steps in story.steps.chunk_by(|a, b| a.round == b.round) {
        let outcome = |step: &Step| hash((step.identity, step.result_text()));
        let mut seen = FxHashSet::default();
        let marked: Vec<_> =
            steps.iter().map(|step| (step, step.result.is_some() && !seen.insert(outcome(step)))).collect();
        let runs: Vec<_> = marked.chunk_by(|(_, a), (_, b)| a == b).collect();
        for (at, run) in runs.iter().enumerate().filter(|(_, run)| run[0].1) {
            let stale: Vec<_> = run.iter().map(|(step, _)| *step).collect();
            let previous = runs[at - 1].last().map(|(step, _)| *step);
            findings.extend(judge(story, &stale, previous, runs.get(at + 1).map(|next| next[0].0)));
        }
    }
    findings
}

/// `stale` is an unbroken run of steps that had each been taken before.
fn judge(story: &Story, stale: &[&Step], previous: Option<&Step>, next: Option<&Step>) -> Option<Finding> {
    let mut repeats: FxHashMap<u64, usize> = FxHashMap::default();
    for step in stale {
        *repeats.entry(step.identity).or_default() += 1;
    }
    let most = *repeats.values().max()?;
    // In any language, a call that is made until its answer changes was polling.
    let paid_off = next.is_some_and(|next| repeats.contains_key(&next.identity) && next.failure.is_none());
    if most <= MOST_POLLS && (paid_off || stale.iter().any(|step| is_waiting(step))) {
        return None;
    }
    let first = stale.iter().find(|step| story.is_reply(step.turn))?;
    if most > 1 {
        return Some(LOOP.at(first.turn, &format!("{} times: {}", most + 1, first.call.written())));
    }
    // After other work, one more look or one more test run is only careful.
    let is_at_once = previous.is_some_and(|previous| previous.identity == first.identity);
    is_at_once.then(|| REPEATED_CALL.at(first.turn, &first.call.written()))
}

fn is_waiting(step: &Step) -> bool {
    let result = step.result_text();
    let reports_progress = result.len() <= PROGRESS_REPORT_BYTES && Words::of(result).has(UNDER_WAY);
    let sleeps = step.command().is_some_and(|command| command.contains("sleep "));
    let is_paging = |text: &str| text.len() <= BUTTON_BYTES && Words::of(text).has(PAGING);
    let pages = step.values().iter().any(|(_, value)| value.as_str().is_some_and(is_paging));
    step.failure.is_none() && (step.name.has(PATIENT_TOOLS) || pages || reports_progress || sleeps)
}
