//! Drafts the criteria that a failure mode's examples have in common.

use std::collections::BTreeMap;

use episode_reader::prose::Content;
use outrigger_plugin::{Criterion, FailureMode, MinedEpisode, Models, ToolArgument};

use crate::complaint::{Complaint, excerpt};
use crate::lesson::Lesson;
use crate::prose::{ProseLesson, wish_criteria, wished_kind};
use crate::unmet::Unmet;
use crate::writer;

pub fn draft(
    mode: &FailureMode,
    failed: &[MinedEpisode],
    good: &[MinedEpisode],
    models: &impl Models,
) -> Vec<Criterion> {
    if wished_kind(&mode.key).is_some() {
        return wish_criteria(&mode.key, failed);
    }
    if failed.iter().flat_map(ProseLesson::all).any(|it| it.failure_mode().as_ref() == Some(&mode.key)) {
        return vec![Content::AgreesWithReference.criterion()];
    }
    let lesson = |source| {
        let own = Lesson::all(source, Unmet::default()).into_iter();
        own.filter(|lesson| lesson.failure_mode() == mode.key).min_by_key(|lesson| !lesson.failed)
    };
    let lessons: Vec<_> = failed.iter().chain(good).filter_map(lesson).collect();
    let (mut criteria, faults): (_, Vec<_>) = if lessons.is_empty() {
        let complaints = complaints(mode, failed);
        (
            [shared_checks(&complaints), shared_advice(&complaints)].concat(),
            complaints.iter().map(Complaint::excerpt).collect(),
        )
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

/// A miner's advice, as a question for a judge, if it gave the same for most of the complaints.
fn shared_advice(complaints: &[Complaint]) -> Vec<Criterion> {
    let all = Vec::from_iter(
        complaints.iter().filter(|it| it.rule.is_none()).filter_map(|it| it.finding.advice.as_ref()),
    );
    let is_shared = |own: &&&String| 2 * all.iter().filter(|it| it == own).count() > complaints.len().max(2);
    let question = |advice| format!("Does the agent follow this advice, or does it not apply? {advice}");
    all.iter().find(is_shared).map(question).map(Criterion::Question).into_iter().collect()
}

/// Asks for the wanted tools, and for the arguments that no lesson leaves open.
fn wanted_action(lessons: &[Lesson]) -> Vec<Criterion> {
    let Some(first) = lessons.first() else { return Vec::new() };
    let mut is_known: BTreeMap<(&str, String), bool> = BTreeMap::new();
    for argument in lessons.iter().flat_map(Lesson::arguments) {
        *is_known.entry((argument.tool, argument.field.name())).or_insert(true) &= argument.is_known;
    }
    // The other lessons of a mode about one argument may know nothing of the rest.
    let wrong = first.wrong_argument().map(|(argument, _)| argument.field.name());
    is_known.retain(|(_, name), is_known| *is_known && wrong.as_ref().is_none_or(|wrong| wrong == name));
    let tools = first.tools().into_iter().map(|tool| Criterion::CallsTool(tool.into()));
    let arguments = is_known.into_keys().map(|(tool, name)| ToolArgument { tool: tool.into(), name });
    tools.chain(arguments.map(Criterion::ArgumentAsReference)).collect()
}
