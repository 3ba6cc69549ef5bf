//! Each record's table and key. These are part of the stored format.

use super::Record;
use crate::model::*;

macro_rules! tables {
    ($($kind:ty: $table:literal, |$record:ident| $key:expr;)*) => {$(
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
    Call: "episode-call", |call| format_args!("{}/{:010}", call.episode, call.position);
    CallPlace: "call", |place| place.id;
    Continuation: "continuation", |open| format_args!("{}/{}", open.history, open.episode);
    Episode: "episode", |episode| episode.id;
    Tools: "tools", |tools| tools.id;
    Side: "side", |side| side.split_key;
    Mined: "mined", |mined| mined.episode;
    Rubric: "rubric", |rubric| rubric.id;
    Synthesized: "synthesized", |synthesized| synthesized.episode;
    Task: "task", |task| task.id;
    Calibration: "calibration", |calibration| calibration.task;
    Rollout: "rollout", |rollout| rollout.id;
    Batch: "batch", |batch| batch.id;
    Lease: "lease", |lease| lease.batch;
    Checkpoint: "checkpoint", |checkpoint| checkpoint.id;
    Verdict: "verdict", |verdict| verdict.candidate;
    Run: "run", |run| run.id;
}

/// Finds a call by its id. Calls themselves are keyed by episode, so that one scan reads an episode.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct CallPlace {
    pub id: CallId,
    pub key: String,
}
