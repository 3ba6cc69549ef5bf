//! The note of the job `gate`.

use super::note::Note;
use crate::gate::{PilotDecision, uncovered_remark};
use crate::model::Verdict;
use crate::release::{Consequence, GateReport, Gated, ReleaseHold};

pub fn gate(GateReport { outcomes, on_trial, failure }: GateReport) -> Note {
    let mut note = Note::default();
    for (id, outcome) in outcomes {
        match outcome {
            Ok(Gated::Candidate { verdict, export_failure, consequence }) => {
                add_verdict(&mut note, &verdict, export_failure);
                match consequence {
                    Consequence::None => {}
                    Consequence::Step(release) => note.add(format!("it is now {}", release.step.state())),
                    Consequence::Held(hold) => note.add(describe_hold(hold)),
                }
            }
            Ok(Gated::Pilot { environment, decision }) => note.add(match decision {
                PilotDecision::Joins(reason) => format!("{id}: {environment} joins the mix, as {reason}"),
                PilotDecision::HeldBack(reason) => format!("{id}: {environment} is held back, as {reason}"),
                PilotDecision::Undecided(reason) => {
                    format!("{id}: the pilot of {environment} is undecided, as {reason}")
                }
            }),
            Err(error) => note.fail(format!("{id}: {error:#}")),
        }
    }
    for checkpoint in on_trial {
        note.add(format!("{checkpoint} is on trial, and any newer checkpoint waits for that to end"));
    }
    if let Some(failure) = failure {
        note.add_quoting(failure.to_string(), &failure.task);
    }
    note.or_else("no checkpoint is waiting for a verdict")
}

fn add_verdict(note: &mut Note, verdict: &Verdict, export_failure: Option<anyhow::Error>) {
    let Verdict { candidate, evidence, .. } = verdict;
    let again = if verdict.is_recheck { "gated again for the agent's new version: " } else { "" };
    note.add(format!("{candidate}: {again}{}, as {}", evidence.verdict, evidence.reason));
    if let Some(error) = export_failure {
        note.add(format!("{error:#}"));
    }
    if verdict.needs_approval() && !verdict.awaits_approval {
        note.add("nobody is asked until it has been");
    }
    if let Some(remark) = uncovered_remark(&evidence.scores.not_covered) {
        note.add(remark);
    }
    note.count(verdict.unplayable, "unplayable tasks were left out");
    note.count(verdict.worn_sources, "worn sources were left out");
}

fn describe_hold(hold: ReleaseHold) -> &'static str {
    match hold {
        ReleaseHold::MayBeTheServersFault => "it stays live, since the fault may be the server's",
        ReleaseHold::LiveChanged => "what is live changed meanwhile",
        ReleaseHold::Pinned => "nothing changes while the routing is pinned",
        ReleaseHold::TrialBegan => "a trial began meanwhile",
        ReleaseHold::RolledBack => "it was rolled back",
        ReleaseHold::PromotionIsOff => "it is released once gate.promote is true, or by `promote`",
        ReleaseHold::RollbackIsOff => "it stays live while gate.promote is false; use `rollback`",
        ReleaseHold::Forced => "it stays live, since a person has forced it",
    }
}
