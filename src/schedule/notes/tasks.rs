//! The notes of the jobs that make worlds, tasks and batches.

use super::note::Note;
use crate::config::FEW_USERS_ADVICE;
use crate::model::{Band, Checkpoint, ExampleChoice, Fidelity, FormTrial};
use crate::task::{
    BatchOutcome, CalibrateReport, CurateReport, CuratedTarget, PilotWait, SourcesWithoutTasks,
    SynthesisPass, SynthesizeReport, TablesReport,
};
use crate::world::{AgentWorlds, FitFailure, FittedWorld, SimulateReport};

const ON_HOLD: &str = "tasks wait for `synthesize` or for a redraft: their agent has changed, or the red team has not cleared their rubric";

pub fn simulate(SimulateReport(agents): SimulateReport) -> Note {
    let mut note = Note::default();
    for (agent, outcome) in agents {
        let text = match outcome {
            AgentWorlds::NoToolResults => "no training episode has a tool's result".into(),
            AgentWorlds::UpToDate(world) => format!("{world} is up to date"),
            AgentWorlds::Fitted { worlds, failures } if worlds.is_empty() && failures.is_empty() => {
                "no plugin had a world to offer".into()
            }
            AgentWorlds::Fitted { worlds, failures } => {
                let failures = failures.iter().map(|(plugin, failure)| match failure {
                    FitFailure::NotFitted => format!("{plugin}: no world could be fitted"),
                    FitFailure::NotMeasured => {
                        format!("{plugin}: the new world could not be measured, and is not kept")
                    }
                });
                Vec::from_iter(worlds.iter().map(describe_world).chain(failures)).join("; ")
            }
        };
        note.add(format!("{agent}: {text}"));
    }
    note.or_else("no episode is mined yet")
}

fn describe_world(FittedWorld { id, plugin, episodes, fidelity, untrusted_tools }: &FittedWorld) -> String {
    let Fidelity { calls, answered, matched, .. } = fidelity;
    let mut text = format!(
        "{id} of {plugin} from {episodes} episodes answered {answered} of {calls} held-out calls, {matched} as the real tool did"
    );
    if *untrusted_tools > 0 {
        text += &format!("; {untrusted_tools} tools are below simulate.min_fidelity");
    }
    text
}

pub fn synthesize(SynthesizeReport(passes): SynthesizeReport) -> Note {
    let mut note = Note::default();
    for pass in passes {
        let SynthesisPass { new_training_tasks: training, new_held_out_tasks: held_out, .. } = pass;
        note.add(match pass.sources {
            0 => "no source is new or has changed".into(),
            sources => format!(
                "{} new tasks from {sources} sources: {training} to train on, {held_out} held out",
                training + held_out
            ),
        });
        for (fault, count) in pass.refused {
            note.count(count, &format!("refused as {fault}"));
        }
        add_tables(&mut note, pass.tables);
        note.count(
            pass.withdrawn_batches,
            "untrained batches were withdrawn, since the evidence for their tasks changed",
        );
        note.count(pass.red_team.cleared, "rubrics withstood the red team");
        note.count(
            pass.red_team.unfinished,
            "rubrics wait for the red team, since a plugin or a model failed",
        );
        for (rubric, reason) in pass.red_team.held_back {
            note.add_quoting(format!("{rubric} is held back, as {reason}"), &rubric);
        }
    }
    note
}

fn add_tables(note: &mut Note, report: TablesReport) {
    for table in report.without_test_command {
        note.add(format!("{table} gives no tasks until its test_command names a sandbox"));
    }
    for (table, reason) in report.unread {
        note.add(format!("{table} was not read: {reason}"));
    }
    for SourcesWithoutTasks { skipped_as, count, first } in report.without_tasks {
        let what = match skipped_as {
            Some(reason) => format!("skipped as {reason}"),
            None => "gave no task, as `outrigger plugin log` explains".into(),
        };
        note.add_quoting(
            format!("in {}, {count} {what} (first: {})", first.table(), first.name()),
            &first.source(),
        );
    }
    note.count(report.removed_tasks, "tasks left use with their sources");
}

pub fn calibrate(report: CalibrateReport) -> Note {
    let measured = &report.measured;
    let count = |band| measured.iter().filter(|calibration| calibration.band == band).count();
    let mut note = Note::default();
    if let Some(failure) = report.failure.as_ref().filter(|_| count(Band::Unclear) == measured.len()) {
        note.fail(format!("no task could be sampled: {failure}"));
        return note;
    }
    let rollouts: usize = measured.iter().map(|calibration| calibration.rewards.len()).sum();
    note.add(match measured.len() {
        0 => "no training task is waiting for calibration".into(),
        all => format!(
            "{} of {all} tasks in band, from {rollouts} rollouts; {} too easy, {} too hard",
            count(Band::Within),
            count(Band::TooEasy),
            count(Band::TooHard)
        ),
    });
    let gaps = measured.iter().filter_map(|calibration| calibration.grounding.as_ref()?.gap);
    note.count(gaps.filter(|gap| *gap > 0.0).count(), "go better with their hint");
    note.count(count(Band::Retired), "were retired");
    note.count(count(Band::Unclear), "lack enough scores");
    note.count(
        count(Band::Unplayable),
        "are unplayable, each for the `obstacle` in `outrigger tasks --json`",
    );
    note.count(report.new_variants, "of them are new variants");
    note.count(report.waiting, "wait for the next run");
    note.count(
        report.anchors.kept,
        &format!("anchors were kept, for {} kinds of request", report.anchors.kinds),
    );
    note.count(report.anchors.unfinished, "kinds of request still lack their anchors");
    note.count(report.without_model, "were imported with no `model`, and cannot be sampled");
    note.count(report.on_hold, ON_HOLD);
    if let Some(failure) = report.failure {
        note.add_quoting(failure.to_string(), &failure.task);
    }
    note
}

/// `trained` has the checkpoints of examples that the run went on to make.
pub fn curate(
    CurateReport { targets, tasks_needed, on_hold }: CurateReport,
    trained: Vec<anyhow::Result<Checkpoint>>,
) -> Note {
    let over_share_remark = format!("are over their user's split.max_source_share ({FEW_USERS_ADVICE})");
    let mut note = Note::default();
    for CuratedTarget { target, outcome, waiting_environments } in targets {
        match outcome {
            BatchOutcome::Made { batch, tasks, old_tasks, rehearsed, over_share } => {
                note.add(format!("{target}: {batch} holds {tasks} tasks"));
                note.count(old_tasks, "of them are old or easy, against forgetting");
                note.count(rehearsed, "anchors and earlier lessons are rehearsed beside them");
                note.count(over_share, &over_share_remark);
            }
            BatchOutcome::TooFewTasks { new_tasks, over_share } => {
                note.add(format!("{target}: {new_tasks} of {tasks_needed} new tasks in band or too hard"));
                note.count(over_share, &over_share_remark);
            }
            BatchOutcome::MadePilot { batch, environment } => {
                note.add(format!("{target}: {batch} is a pilot of {environment}, which is new to the mix"));
            }
            BatchOutcome::AwaitsTrainer(batch) if trained.iter().flatten().any(|it| it.batch == batch) => {}
            BatchOutcome::AwaitsTrainer(batch) => {
                note.add(format!("{target}: {batch} is still waiting for a trainer's checkpoint"));
            }
            BatchOutcome::AwaitsGate(id) => {
                note.add(format!("{target}: the next batch waits for `gate` to try {id}"))
            }
            BatchOutcome::AwaitsTrial(id) => {
                note.add(format!("{target}: the next batch waits for the trial of {id} to end"));
            }
        }
        for (environment, wait) in waiting_environments {
            let why = match wait {
                PilotWait::Unread => {
                    "waits for `gate` to read its pilot; if that stays undecided, name it in pilots.skip"
                }
                PilotWait::HeldBack => {
                    "is held back by its pilot; mend its rubric, or name it in pilots.skip"
                }
            };
            note.add(format!("{environment} {why}"));
        }
    }
    for checkpoint in trained {
        match checkpoint {
            Ok(Checkpoint { id, examples: Some(ExampleChoice { chosen, kept, held_back, .. }), .. }) => {
                let FormTrial { form, gain, tasks, .. } = chosen;
                note.add(format!("{id} has {kept} examples, and a call gets {form}"));
                note.add(format!("that changes the reward of {tasks} training tasks by {gain:+.2}"));
                note.count(held_back, "tasks could not be made into a safe example");
            }
            Ok(_) => {}
            Err(error) => note.fail(format!("{error:#}")),
        }
    }
    let mut note = note.or_else(&format!("0 of {tasks_needed} tasks in band or too hard"));
    note.count(on_hold, ON_HOLD);
    note
}
