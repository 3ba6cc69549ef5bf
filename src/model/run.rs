//! Jobs, and their executions.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{RunId, Time};

/// In the order of the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    /// Read outcomes from closed episodes
    Mine,
    /// Group failures and write a rubric for each failure mode
    Draft,
    /// Turn episodes into tasks
    Synthesize,
    /// Sample training tasks from the live model, to find those in band
    Calibrate,
    /// Put the tasks in band into a batch for the trainer
    Curate,
    /// Compare the newest checkpoint with the live one on held-out tasks
    Gate,
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub job: Job,
    pub scheduled: bool,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    pub state: RunState,
    /// What it did, or why it did nothing.
    pub note: String,
    /// Set if the run was exported as a trace.
    pub trace_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    Running,
    Done,
    Failed,
}
