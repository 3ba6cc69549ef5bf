//! Runs of jobs, and what they spend.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};

use super::conversion::{bodies, values};
use crate::model::{self, Charge, Job, RunId, RunState};

bodies! {
    pub struct Run from model::Run {
        id: RunId,
        job: Job,
        scheduled: bool,
        started_at: DateTime<Utc>,
        finished_at: Option<DateTime<Utc>>,
        state: RunState,
        /// What it did, or why it did nothing.
        note: String,
        /// Set if the run was exported as a trace.
        trace_id: Option<String>,
        /// What calls to models took while it ran.
        spent: Spent = Into::into,
        /// By name.
        plugins: BTreeMap<String, Activity> = values,
    }

    pub struct Spent from model::Spent {
        rollouts: Charge,
        plugins: Charge,
    }

    /// One plugin's part in one run.
    pub struct Activity from model::Activity {
        calls: usize,
        failures: usize,
        /// Inside the sandbox, waiting for models included.
        seconds: f64,
    }

    /// What one plugin's calls to models, or all rollouts, took on one day, in UTC.
    pub struct Spend from model::Spend {
        day: NaiveDate,
        plugin: String,
        #[serde(flatten)]
        charge: Charge,
        /// What the last request that a budget refused would have taken.
        refused: Option<Charge>,
    }
}
