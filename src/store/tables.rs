//! Every table: its name and key, which are part of the stored format, and whose data it holds.
//!
//! `forget` and retention go by these declarations, and a table cannot be added without one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::codec::decode;
use super::error::Result;
use super::index;
use super::record::{Archived, Record, State};
use crate::model::*;

/// Whose data a table holds.
pub(super) enum Holds {
    /// At most ids, counts, and what the operator wrote.
    NoUserData,
    /// A record goes when any of the ids that this reads from it does.
    DataOf(Owner, fn(&[u8], &[u8]) -> Result<Vec<String>>),
    /// The same, for the one id that its key starts with, which saves reading it.
    KeyedBy(Owner),
    /// A record goes with the record of this table whose id its key starts with.
    PartOf(&'static str),
    /// Users' keys, which must outlast a user and are sealed when they are forgotten.
    UserKeys,
    /// Weights or a prompt, which cannot be made to forget. `forget` names those that were trained on its subject.
    WhatWasLearnt,
    Mixed(Mixed),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Retention removes it too.
    Episode,
    /// An episode, a document or a commit. It outlasts retention, as long as the source's tasks do.
    Source,
    Task,
    /// Anything that it may quote.
    Quoted,
}

/// The tables whose records hold the data of many users together. `forget` has a rule for each.
#[derive(Clone, Copy)]
pub enum Mixed {
    Rubrics,
    FailureModes,
    Verdicts,
    DeferredRequests,
    Runs,
    Cursors,
    LookUps,
}

pub(super) struct Table {
    pub name: &'static str,
    pub holds: Holds,
    /// Whether the log of changes has its writes.
    pub is_logged: bool,
}

impl Table {
    pub fn is_part_of(&self, table: &str) -> bool {
        matches!(self.holds, Holds::PartOf(whole) if whole == table)
    }

    pub fn index_keys(&self, key: &[u8], value: &[u8]) -> Result<Vec<String>> {
        if self.name == Mined::TABLE { Ok(index::keys(&decode(key, value)?)) } else { Ok(Vec::new()) }
    }
}

/// `key` is a record's whole key, or just its table's name.
pub(super) fn table_of(key: &[u8]) -> Option<&'static Table> {
    let name = key.split(|byte| *byte == b'/').next()?;
    TABLES.iter().find(|table| table.name.as_bytes() == name)
}

pub fn mixed_tables() -> impl Iterator<Item = Mixed> {
    TABLES.iter().filter_map(|table| if let Holds::Mixed(mixed) = table.holds { Some(mixed) } else { None })
}

macro_rules! record {
    ($kind:ty, $table:literal, |$record:ident| $key:expr) => {
        impl Record for $kind {
            const TABLE: &'static str = $table;

            fn key(&self) -> String {
                let $record = self;
                $key.to_string()
            }
        }
    };
}

macro_rules! holds {
    ($kind:ty, DataOf($owner:ident, |$record:ident| $ids:expr)) => {
        Holds::DataOf(Owner::$owner, |key, value| {
            let $record: $kind = decode(key, value)?;
            Ok($ids.iter().map(ToString::to_string).collect())
        })
    };
    ($kind:ty, $($other:tt)*) => { Holds::$($other)* };
}

macro_rules! state_tables {
    ($($kind:ty {
        table: $table:literal, key: |$record:ident| $key:expr, holds: [$($holds:tt)*], logged: $is_logged:literal
    })*) => {
        $(
            record!($kind, $table, |$record| $key);
            impl State for $kind {}
        )*

        /// Erasure takes them in this order, so a record comes before those by which it is found.
        pub(super) static TABLES: &[Table] =
            &[$(Table { name: $table, holds: holds!($kind, $($holds)*), is_logged: $is_logged }),*];
    };
}

state_tables! {
    Feedback {
        table: "feedback",
        key: |it| format_args!("{}/{}", it.episode, digest(&(&it.call, &it.outcome))),
        holds: [KeyedBy(Owner::Episode)],
        logged: true
    }
    Label { table: "label", key: |it| it.episode, holds: [KeyedBy(Owner::Episode)], logged: true }
    Erasure { table: "erasure", key: |it| it.subject, holds: [UserKeys], logged: false }
    Side { table: "side", key: |it| it.split_key, holds: [UserKeys], logged: false }
    World { table: "world", key: |it| it.id, holds: [DataOf(Episode, |it| it.fitted_on)], logged: true }
    WorldContent { table: "world-content", key: |it| it.id, holds: [PartOf(World::TABLE)], logged: false }
    Judged { table: "judged", key: |it| it.episode, holds: [KeyedBy(Owner::Episode)], logged: true }
    Grouped { table: "grouped", key: |it| it.episode, holds: [KeyedBy(Owner::Episode)], logged: true }
    Audited { table: "audited", key: |it| it.episode, holds: [KeyedBy(Owner::Episode)], logged: true }
    Exposure {
        table: "exposure",
        key: |it| format_args!("{}/{}", it.arm.trial, it.arm.source),
        holds: [DataOf(Episode, |it| [it.episode])],
        logged: false
    }
    Mined { table: "mined", key: |it| it.episode, holds: [KeyedBy(Owner::Episode)], logged: true }
    TargetApi { table: "api", key: |it| digest(&it.target), holds: [NoUserData], logged: false }
    ClosedTarget { table: "closed", key: |it| digest(&it.target), holds: [NoUserData], logged: false }
    Fit { table: "fit", key: |it| it.agent, holds: [NoUserData], logged: false }
    Judge { table: "judge", key: |it| it.name, holds: [NoUserData], logged: false }
    OwnModel { table: "own-model", key: |_it| OWN_MODEL, holds: [NoUserData], logged: false }
    Version { table: "version", key: |it| it.id, holds: [NoUserData], logged: true }
    Rubric { table: "rubric", key: |it| it.id, holds: [Mixed(Mixed::Rubrics)], logged: true }
    FailureMode { table: "mode", key: |it| it.id, holds: [Mixed(Mixed::FailureModes)], logged: false }
    Synthesized {
        table: "synthesized",
        key: |it| it.source,
        holds: [KeyedBy(Owner::Source)],
        logged: true
    }
    Strike { table: "strike", key: |it| it.lesson, holds: [KeyedBy(Owner::Source)], logged: true }
    ExpiredSource {
        table: "outlived",
        key: |it| it.episode,
        holds: [KeyedBy(Owner::Source)],
        logged: false
    }
    Hack {
        table: "hack",
        key: |it| format_args!("{}/{}", it.task, it.id),
        holds: [KeyedBy(Owner::Task)],
        logged: true
    }
    HackLabel { table: "hack-label", key: |it| it.hack, holds: [PartOf(Hack::TABLE)], logged: true }
    Calibration { table: "calibration", key: |it| it.task, holds: [KeyedBy(Owner::Task)], logged: true }
    Rollout { table: "rollout", key: |it| it.id, holds: [DataOf(Task, |it| [it.task])], logged: false }
    StoredExample {
        table: "example",
        key: |it| format_args!("{}/{}", it.checkpoint, it.task),
        holds: [DataOf(Task, |it| [it.task])],
        logged: false
    }
    AnchorSet { table: "anchors", key: |it| it.id, holds: [DataOf(Task, |it| [it.tasks, it.written_from].concat())], logged: true }
    Task { table: "task", key: |it| it.id, holds: [KeyedBy(Owner::Task)], logged: false }
    Batch { table: "batch", key: |it| it.id, holds: [NoUserData], logged: true }
    Lease { table: "lease", key: |it| it.batch, holds: [PartOf(Batch::TABLE)], logged: false }
    TrainingStep {
        table: "step",
        key: |it| format_args!("{}/{:010}", it.batch, it.report.step),
        holds: [PartOf(Batch::TABLE)],
        logged: false
    }
    Pilot { table: "pilot", key: |it| it.batch, holds: [NoUserData], logged: true }
    Checkpoint { table: "checkpoint", key: |it| it.id, holds: [WhatWasLearnt], logged: true }
    Verdict { table: "verdict", key: |it| it.candidate, holds: [Mixed(Mixed::Verdicts)], logged: true }
    HeldOutUse {
        table: "wear",
        key: |it| format_args!("{}/{}", digest(&it.target), it.split_key),
        holds: [UserKeys],
        logged: false
    }
    RewardJudge { table: "paymaster", key: |it| it.judge, holds: [NoUserData], logged: true }
    RequestedCheckpoint { table: "wanted", key: |it| it.checkpoint, holds: [NoUserData], logged: false }
    ServedBase { table: "footing", key: |it| it.checkpoint, holds: [NoUserData], logged: false }
    Release { table: "release", key: |it| it.id, holds: [NoUserData], logged: true }
    Shadowing { table: "shadowing", key: |it| it.trial, holds: [NoUserData], logged: false }
    TrialReport { table: "trial-report", key: |it| it.trial, holds: [NoUserData], logged: false }
    DeferredRequest { table: "errand", key: |it| it.id, holds: [Mixed(Mixed::DeferredRequests)], logged: false }
    Run { table: "run", key: |it| it.id, holds: [Mixed(Mixed::Runs)], logged: false }
    LastRun { table: "last-run", key: |it| it.job, holds: [NoUserData], logged: false }
    ScheduleMark { table: "followed", key: |it| it.job, holds: [NoUserData], logged: false }
    Cursor { table: "cursor", key: |it| it.reader, holds: [Mixed(Mixed::Cursors)], logged: false }
    Notified { table: "told", key: |it| it.subject, holds: [NoUserData], logged: false }
    Added { table: "plugin", key: |it| it.plugin.name, holds: [NoUserData], logged: false }
    SetAside { table: "set-aside", key: |it| it.name, holds: [DataOf(Quoted, |it| it.about)], logged: false }
    Cached { table: "cached", key: |it| it.key, holds: [DataOf(Quoted, |it| it.about)], logged: false }
    LookUps { table: "consulted", key: |it| digest(&it.about), holds: [Mixed(Mixed::LookUps)], logged: false }
    Spend { table: "spend", key: |it| format_args!("{}/{}", it.day, it.plugin), holds: [NoUserData], logged: false }
    Loss { table: "loss", key: |it| format_args!("{}/{}", it.day, it.cause), holds: [NoUserData], logged: false }
    ClockReading { table: "clock", key: |_it| ClockReading::KEY, holds: [NoUserData], logged: false }
    Secret { table: "secret", key: |it| it.name, holds: [NoUserData], logged: false }
}

// The archive's tables are erased by episode, in `conversations`. So is `record`'s table of arrivals.
record!(Call, "call", |call| call.id);
record!(Episode, "episode", |episode| episode.id);
record!(Link, "link", |link| format_args!("{:020}", link.order));
record!(Preamble, "preamble", |preamble| preamble.id);
impl Archived for Call {}
impl Archived for Episode {}
impl Archived for Link {}
impl Archived for Preamble {}

/// At a fleet's sidecar, so that it is shipped with the calls.
impl Archived for DeferredRequest {}

/// A random key that belongs to this store.
#[derive(Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub value: String,
}

/// How far one reader has come.
#[derive(Default, Serialize, Deserialize)]
pub struct Cursor {
    pub reader: String,
    /// A digest of all else that its work depended on.
    pub setup: String,
    /// By table, the number of the first entry of the log that it has not read.
    pub positions: BTreeMap<String, u64>,
    pub archive: Option<ArchivePosition>,
    /// The ids of what it has read and not finished.
    pub pending: BTreeSet<String>,
    pub idle_report: Option<Value>,
}

/// A place in the archive's own log of written episodes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ArchivePosition {
    /// The name of a span, or of the segment that it became. Empty before the first.
    pub layer: String,
    pub number: u64,
}
