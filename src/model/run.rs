//! Jobs, and their executions.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Activity, Charge, RunId, Time};

/// In the order of the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    /// Read outcomes from closed episodes
    Mine,
    /// Measure each judge against labels, and bench those that fall short
    Qualify,
    /// Have the qualified judges read the most telling episodes, and a random sample
    Judge,
    /// Group failures and write a rubric for each failure mode
    Draft,
    /// Apply the rubrics in use to new episodes
    Audit,
    /// Learn a world from each agent's tool calls, and measure it on held-out ones
    Simulate,
    /// Turn episodes, documents and commits into tasks, check them, and red-team their rubrics
    Synthesize,
    /// Sample training tasks from the live model to find those in band, and vary the others
    Calibrate,
    /// Put the tasks that the model can learn from into a batch for the trainer
    Curate,
    /// Take the newest checkpoint through the gates, and release it if promotion is on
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
    /// What calls to models took while it ran.
    pub spent: Spent,
    /// By name.
    pub plugins: BTreeMap<String, Activity>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spent {
    pub rollouts: Charge,
    pub plugins: Charge,
}

impl Spent {
    pub fn less(self, other: Self) -> Self {
        Self { rollouts: self.rollouts.less(other.rollouts), plugins: self.plugins.less(other.plugins) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    Running,
    Done,
    Failed,
}

/// So that a job's last run is found without reading the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastRun {
    pub job: Job,
    pub run: RunId,
}

/// No time of the job's cron line up to `until` is still owed a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Followed {
    pub job: Job,
    pub until: Time,
}

/// Something that the webhook has been told of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Told {
    pub subject: String,
    pub at: Time,
}
