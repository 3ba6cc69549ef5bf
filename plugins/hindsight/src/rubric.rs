//! Drafts the criteria that a failure mode's examples have in common.

use std::collections::BTreeMap;

use outrigger_plugin::{Criterion, FailureMode, MinedEpisode, Models, ToolArgument, mentions};

use crate::arguments::{facts, is_label, text_of};
use crate::complaint::{Complaint, excerpt};
use crate::lesson::Lesson;
use crate::writer;

pub fn draft(
    mode: &FailureMode,
    failed: &[MinedEpisode],
    good: &[MinedEpisode],
    models: &impl Models,
) -> Vec<Criterion> {
    let lesson = |source| Lesson::of(source).filter(|lesson| lesson.failure_mode() == mode.key);
    let lessons: Vec<_> = failed.iter().chain(good).filter_map(lesson).collect();
    let (mut criteria, faults): (_, Vec<_>) = if lessons.is_empty() {
        let complaints = complaints(mode, failed);
        (shared_checks(&complaints), complaints.iter().map(Complaint::excerpt).collect())
    } else {
        let fault = |source| Some(excerpt(source, lesson(source)?.turn));
        (wanted_action(&lessons), failed.iter().filter_map(fault).collect())
    };
    if !faults.is_empty() {
        let success = |source| Some(excerpt(source, lesson(source).map(|l| l.turn).or(last_action(source))?));
        let successes: Vec<_> = good.iter().filter_map(success).collect();
        let questions = writer::questions(&mode.name, &faults, &successes, models);
        criteria.extend(questions.into_iter().map(Criterion::Question));
    }
    criteria
}

fn last_action(source: &MinedEpisode) -> Option<u32> {
    let replies = source.episode.own_replies();
    replies.max_by_key(|(turn, reply)| (!reply.tool_calls.is_empty(), *turn)).map(|(turn, _)| turn)
}

/// One from each episode. A mode with a centre has no structure of its own, so it takes the commonest.
fn complaints<'a>(mode: &FailureMode, failed: &'a [MinedEpisode]) -> Vec<Complaint<'a>> {
    let belongs = |c: &Complaint| if mode.centre.is_empty() { c.key == mode.key } else { c.rule.is_none() };
    let candidates: Vec<Vec<_>> =
        failed.iter().map(|source| Complaint::all(source).into_iter().filter(belongs).collect()).collect();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for complaint in candidates.iter().flatten() {
        *counts.entry(complaint.key.clone()).or_default() += 1;
    }
    let commonest =
        |candidates: Vec<Complaint<'a>>| candidates.into_iter().rev().max_by_key(|c| counts[&c.key]);
    candidates.into_iter().filter_map(commonest).collect()
}

/// The check that would have caught most of the complaints, if there is one.
fn shared_checks(complaints: &[Complaint]) -> Vec<Criterion> {
    let checks: Vec<_> = complaints.iter().filter_map(Complaint::check).collect();
    let is_shared = |check: &&Criterion| 2 * checks.iter().filter(|c| c == check).count() > complaints.len();
    checks.iter().find(is_shared).cloned().into_iter().collect()
}

/// Asks for the accepted tools, and for the arguments that have one right value.
fn wanted_action(lessons: &[Lesson]) -> Vec<Criterion> {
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
