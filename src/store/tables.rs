//! Each record's table and key. These are part of the stored format. So is `record`'s table of arrivals.

use super::{Archived, Record, State};
use crate::model::*;

macro_rules! tables {
    ($place:ident { $($kind:ty: $table:literal, |$record:ident| $key:expr;)* }) => {$(
        impl $place for $kind {}

        impl Record for $kind {
            const TABLE: &'static str = $table;

            fn key(&self) -> String {
                let $record = self;
                $key.to_string()
            }
        }
    )*};
}

tables! {
    Archived {
        Call: "call", |call| call.id;
        Episode: "episode", |episode| episode.id;
        Link: "link", |link| format_args!("{:020}", link.order);
        Preamble: "preamble", |preamble| preamble.id;
    }
}

tables! {
    State {
        Feedback: "feedback", |it| format_args!("{}/{}", it.episode, digest(&(&it.call, &it.outcome)));
        Erasure: "erasure", |erasure| erasure.subject;
        Secret: "secret", |secret| secret.name;
        Side: "side", |side| side.split_key;
        Mined: "mined", |mined| mined.episode;
        Label: "label", |label| label.episode;
        Fit: "fit", |fit| fit.agent;
        Judge: "judge", |judge| judge.name;
        Judged: "judged", |judged| judged.episode;
        FailureMode: "mode", |mode| mode.id;
        Grouped: "grouped", |grouped| grouped.episode;
        Rubric: "rubric", |rubric| rubric.id;
        Audited: "audited", |audited| audited.episode;
        World: "world", |world| world.id;
        WorldContent: "world-content", |content| content.id;
        Synthesized: "synthesized", |synthesized| synthesized.source;
        Outlived: "outlived", |outlived| outlived.episode;
        Task: "task", |task| task.id;
        Calibration: "calibration", |calibration| calibration.task;
        Rollout: "rollout", |rollout| rollout.id;
        Batch: "batch", |batch| batch.id;
        Lease: "lease", |lease| lease.batch;
        TrainingStep: "step", |it| format_args!("{}/{:010}", it.batch, it.report.step);
        Pilot: "pilot", |pilot| pilot.batch;
        Checkpoint: "checkpoint", |checkpoint| checkpoint.id;
        Verdict: "verdict", |verdict| verdict.candidate;
        Wear: "wear", |wear| format_args!("{}/{}", digest(&wear.target), wear.split_key);
        Paymaster: "paymaster", |paymaster| paymaster.judge;
        Hack: "hack", |hack| format_args!("{}/{}", hack.task, hack.id);
        HackLabel: "hack-label", |label| label.hack;
        Version: "version", |version| version.id;
        Wanted: "wanted", |wanted| wanted.checkpoint;
        Errand: "errand", |errand| errand.id;
        Footing: "footing", |footing| footing.checkpoint;
        Release: "release", |release| release.id;
        Shadowing: "shadowing", |shadowing| shadowing.trial;
        Exposure: "exposure", |exposure| format_args!("{}/{}", exposure.arm.trial, exposure.arm.source);
        TrialReport: "trial-report", |report| report.trial;
        Run: "run", |run| run.id;
        LastRun: "last-run", |last| last.job;
        Followed: "followed", |followed| followed.job;
        Told: "told", |told| told.subject;
        Added: "plugin", |added| added.plugin.name;
        SetAside: "set-aside", |aside| aside.name;
        Spend: "spend", |spend| format_args!("{}/{}", spend.day, spend.plugin);
        Cached: "cached", |cached| cached.key;
        Consulted: "consulted", |consulted| digest(&consulted.about);
        Loss: "loss", |loss| format_args!("{}/{}", loss.day, loss.cause);
        ClockReading: "clock", |_reading| ClockReading::KEY;
    }
}

/// At a fleet's sidecar, so that it is shipped with the calls.
impl Archived for Errand {}

/// A random key that belongs to this store.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Secret {
    pub name: String,
    pub value: String,
}
