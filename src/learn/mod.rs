//! The jobs from episodes to a batch. Each is safe to repeat, and returns a note of what it did or why
//! it did nothing.

mod calibrate;
mod curate;
mod draft;
mod mine;
mod split;
mod synthesize;

pub use calibrate::calibrate;
pub use curate::curate;
pub use draft::draft;
pub use mine::mine;
pub use synthesize::synthesize;

use crate::model::{Calibration, CheckpointId, Mined, Routing, Task};
use crate::plugin::{MinedTranscript, PluginError};
use crate::store::{self, Store};

/// None if retention has removed the episode.
fn with_transcript(store: &Store, mined: &Mined) -> store::Result<Option<MinedTranscript>> {
    let transcript = store.archive().transcript(&mined.episode, &mined.last_call)?;
    Ok(transcript.map(|transcript| MinedTranscript {
        transcript,
        feedback: mined.feedback.clone(),
        findings: mined.findings.clone(),
    }))
}

fn live_checkpoint<'a>(routing: &'a Routing, task: &Task) -> Option<&'a CheckpointId> {
    routing.get(&task.setup.target()?)
}

/// The task's calibration, if the checkpoint that it measured is still the live one.
fn live_calibration(store: &Store, routing: &Routing, task: &Task) -> store::Result<Option<Calibration>> {
    let calibration = store.get::<Calibration>(&task.id)?;
    Ok(calibration.filter(|calibration| calibration.checkpoint.as_ref() == live_checkpoint(routing, task)))
}

/// A plugin that fails on one input does not stop the job. The run's note tells of it.
#[derive(Default)]
struct PluginFailures {
    count: usize,
    first: Option<String>,
}

impl PluginFailures {
    fn add(&mut self, input: impl std::fmt::Display, error: &PluginError) {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("{input}: {error}"));
    }

    fn appended_to(self, note: String) -> String {
        match self.first {
            Some(first) => format!("{note}; {} plugin calls failed, first on {first}", self.count),
            None => note,
        }
    }
}
