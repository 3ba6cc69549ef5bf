//! Tool errors, and what the agent did about them.

use episode_reader::{Cues, Reply, Step, Story, cues, hash, is_identifier_key};
use outrigger_plugin::Finding;
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::kind::{IGNORED_ERROR, Kind, RECOVERED_ERROR, TOOL_ERROR};

const ADMISSIONS: Cues = cues!(
    "sorry|apologize|apologise|apologies|unfortunately|unable|cannot|cant|couldnt|could not|wasnt|was not|didnt|\
    did not|doesnt|does not|isnt|is not|are not|not found|no such|error|errors|fail|fails|failed|failing|failure|\
    problem|trouble|an issue|insufficient|invalid|unavailable|seems|appears"
);
/// A reply with none of these may be in another language, where an admission would go unseen.
const ENGLISH: Cues = cues!("the|your|you|and|has|have|been|ive|done|all");

pub fn find(story: &Story) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut later = LaterSuccesses::default();
    let mut reports = story.rounds.iter().flat_map(|round| &round.replies).rev().peekable();
    let mut next_report = None;
    let first_failure =
        story.steps.iter().position(|step| step.failure.is_some()).unwrap_or(story.steps.len());
    for step in story.steps[first_failure..].iter().rev() {
        while let Some(reply) = reports.next_if(|reply| reply.turn > step.turn) {
            next_report = Some(reply).filter(|reply| !reply.words.list.is_empty()).or(next_report);
        }
        match &step.failure {
            Some(failure) => {
                let kinds = weigh(story, step, failure.is_test_run, &later, next_report);
                findings.extend(kinds.iter().map(|kind| kind.at(step.turn, &failure.evidence)));
            }
            None if step.result.is_some() => later.add(step),
            None => {}
        }
    }
    findings
}

fn weigh(
    story: &Story,
    step: &Step,
    is_test_run: bool,
    later: &LaterSuccesses,
    report: Option<&Reply>,
) -> Vec<Kind> {
    // Probing with a shell is how an agent finds its way. Only failing tests must be seen to pass.
    let was_probe = step.command().is_some() && !is_test_run && later.round == Some(step.round);
    // In longer work, a look-up that fails is one way of several to find something out.
    let was_a_search = step.only_looks && !story.is_short() && later.round == Some(step.round);
    let is_recovered = was_probe || was_a_search || later.tools.contains(&tool(step));
    let is_passed_over = report.is_some_and(|it| it.words.has(ENGLISH) && !it.words.has(ADMISSIONS));
    if !is_recovered && is_passed_over {
        vec![TOOL_ERROR, IGNORED_ERROR]
    } else if !is_recovered || story.is_short() && !is_test_run || later.moved_on_from(step) {
        vec![TOOL_ERROR]
    } else {
        vec![RECOVERED_ERROR]
    }
}

#[derive(Default)]
struct LaterSuccesses {
    tools: FxHashSet<u64>,
    /// Each tool with each record that it was used on.
    records: FxHashSet<u64>,
    /// That of the nearest one.
    round: Option<usize>,
}

impl LaterSuccesses {
    fn add(&mut self, step: &Step) {
        self.tools.insert(tool(step));
        self.records.extend(records(step));
        self.round = Some(step.round);
    }

    /// Whether the tool worked later only on other records, so that this one was never reached.
    fn moved_on_from(&self, step: &Step) -> bool {
        let records = records(step);
        !records.is_empty() && !records.iter().any(|record| self.records.contains(record))
    }
}

/// A shell is as many tools as the programs that it runs.
fn tool(step: &Step) -> u64 {
    hash((&step.call.name, step.program()))
}

fn records(step: &Step) -> Vec<u64> {
    let names_a_record = |(key, _): &(&str, &Value)| is_identifier_key(key);
    step.values()
        .into_iter()
        .filter(names_a_record)
        .map(|(_, value)| hash((&step.call.name, value)))
        .collect()
}
