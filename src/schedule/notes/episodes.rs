//! The notes of the jobs that read episodes.

use super::note::Note;
use crate::mine::{JudgeReport, MeasuredJudge, MineReport, QualifyReport};
use crate::model::{Unscored, Version};
use crate::rubric::{AuditReport, DraftReport, EpisodeCounts};

pub fn mine(report: MineReport) -> Note {
    let MineReport { failed, succeeded, unknown, .. } = report;
    let mut note = Note::saying(match failed + succeeded + unknown {
        0 => "no closed episode is new or has changed".into(),
        all => {
            format!("mined {all} episodes: {failed} with failures, {succeeded} successes, {unknown} unknown")
        }
    });
    for Version { agent, number, change, .. } in report.new_versions {
        note.add(format!("agent {agent} is at version {number} now, with {change}"));
    }
    note.count(report.open, &format!("are open until quiet for {:?}", report.quiet));
    note.count(report.agents_with_weights, "agents have weights fitted to their labels");
    note
}

pub fn qualify(QualifyReport(judges): QualifyReport) -> Note {
    let mut note = Note::default();
    for MeasuredJudge { name, result, unscored } in judges {
        let text = match result {
            Some(judge) if judge.qualified => format!("{name} qualified: {}", judge.reason),
            Some(judge) => format!("{name} is benched: {}", judge.reason),
            None => format!("{name} could not be measured, and stays as it was"),
        };
        match unscored {
            Some(Unscored { episode, reason }) => {
                note.add_quoting(format!("{text} (no verdict on {episode}: {reason})"), &episode);
            }
            None => note.add(text),
        }
    }
    note.or_else("no model has the role `judge`")
}

pub fn judge(report: JudgeReport) -> Note {
    let JudgeReport { judges, read, failed, good, .. } = report;
    let mut note = Note::saying(match (judges, read) {
        (0, _) => "no judge has qualified; `outrigger run qualify` measures them".into(),
        (_, 0) => "no episode is waiting for the judges".into(),
        _ => format!("{judges} judges read {read} episodes: {failed} failed, {good} good"),
    });
    if let Some(rate) = report.failure_rate {
        note.add(format!("in the random sample, the share that failed is {rate}"));
    }
    note.count(report.in_doubt, "await review");
    note.count(report.not_chosen, "were not chosen");
    add_unscored(&mut note, &report.unscored, "lack a verdict");
    note
}

pub fn draft(report: DraftReport) -> Note {
    let mut note = Note::saying(match report.modes {
        0 => format!("no failure modes: {}", why_no_modes(report.episodes)),
        modes => format!("{modes} failure modes, {} new rubrics", report.new_rubrics),
    });
    note.count(report.modes_without_rubric, "have no rubric, and `outrigger modes` says why");
    note.count(report.modes_left_out, "new modes were past the limits");
    note
}

fn why_no_modes(EpisodeCounts { mined, failed_in_training, failed_and_held_out }: EpisodeCounts) -> String {
    match (mined, failed_in_training, failed_and_held_out) {
        (0, ..) => "no episode has been mined; `outrigger run mine` does that".into(),
        (_, 0, 0) => format!("none of the {mined} mined episodes shows a failure"),
        (_, 0, failed) => {
            format!(
                "all {failed} episodes that failed are held out for testing, and nothing is learnt from those"
            )
        }
        (_, failed, _) => format!("{failed} training episodes seem to have failed, but none shows how"),
    }
}

pub fn audit(report: AuditReport) -> Note {
    let AuditReport { passed, failed, .. } = report;
    let mut note = Note::saying(match passed + failed + report.unscored.len() {
        _ if !report.has_rubrics => "no rubric is in use".into(),
        0 => "no episode is new to the rubrics in use".into(),
        all => format!("audited {all} episodes: {failed} fail a rubric, {passed} pass"),
    });
    add_unscored(&mut note, &report.unscored, "could not be scored");
    note.count(report.waiting, "wait for the next run");
    note
}

fn add_unscored(note: &mut Note, unscored: &[Unscored], what: &str) {
    if let Some(Unscored { episode, reason }) = unscored.first() {
        note.add_quoting(format!("{} {what}, such as {episode}: {reason}", unscored.len()), episode);
    }
}
