//! Jobs, and their executions.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Activity, Charge, EpisodeId, RunId, Time};

/// How often a plugin or a judge is asked about the same thing. A failure may only have been a slow moment.
pub const MAX_ATTEMPTS: u8 = 3;

/// Why an episode got no score. The reason may quote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unscored {
    pub episode: EpisodeId,
    pub reason: String,
}

/// In the order of the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    Mine,
    Qualify,
    Judge,
    Draft,
    Audit,
    Simulate,
    Synthesize,
    Calibrate,
    Curate,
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
    /// The ids of all that the note may quote. None if that is not known, so that any erasure takes the note.
    pub quotes: Option<Vec<String>>,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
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
pub struct ScheduleMark {
    pub job: Job,
    pub until: Time,
}

/// Something that the webhook has been told of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notified {
    pub subject: String,
    pub at: Time,
}
