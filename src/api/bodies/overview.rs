//! Reports on the whole loop that hold records.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::conversion::{bodies, each, optional, values};
use super::releases::{Release, Route};
use super::runs::{Run, Spend};
use super::training::{Checkpoint, QueuedBatch};
use crate::model::{self, Estimate, FailureModeId, Job, MethodName, Target};
use crate::status::{self, Budget, Outlook, Period, Reached, Stall, Stretch, TrialStatus};

bodies! {
    pub struct Status from status::Status {
        /// When the episodes and the tasks were counted.
        counted_at: DateTime<Utc>,
        funnel: Vec<Reached>,
        /// The first has the next step.
        stalls: Vec<Stall>,
        /// In the inbox.
        questions: usize,
        calls: usize,
        /// Of the last 30 days, by why each was not recorded, or by `retention`.
        lost_calls: BTreeMap<String, u64>,
        episodes: usize,
        mined: usize,
        failed: usize,
        rubrics: usize,
        tasks: usize,
        in_band: usize,
        batches: usize,
        checkpoints: usize,
        doubts: usize,
        /// By the judges' random sample.
        failure_rate: Option<Estimate>,
        /// Today's, by plugin and for rollouts.
        spend: Vec<Spend> = each,
        budgets: Vec<Budget>,
        /// What is not in service or waits for a person, each with the reason.
        warnings: Vec<String>,
        gates: Vec<Outlook>,
        live: Vec<Route> = each,
        trials: Vec<TrialStatus>,
        training: Vec<QueuedBatch> = each,
        last_runs: BTreeMap<Job, Run> = values,
        fleet: Option<FleetReport> = optional,
    }

    pub struct FleetReport from model::FleetReport {
        /// The learner has every call that ended before this, but for those of sidecars that have gone silent.
        complete_until: Option<DateTime<Utc>>,
        sidecars: usize,
        /// By what cannot be done.
        faults: BTreeMap<String, String>,
    }

    pub struct Timeline from status::Timeline {
        agents: Vec<String>,
        period_seconds: i64,
        periods: Vec<Period>,
        /// By mode, how many of each period's `grouped` episodes failed in it.
        modes: BTreeMap<FailureModeId, Vec<usize>>,
        /// Promotions and rollbacks.
        releases: Vec<Release> = each,
        /// By agent, and then oldest first. Unlike `periods`, they mix neither agents nor the two sides of a release.
        stretches: Vec<Stretch>,
    }

    pub struct Agenda from status::Agenda {
        method: MethodName,
        /// Whether there is a table under `[models]`, so that any job may spend.
        has_models: bool,
        /// Whether, for lack of one, the agent's own model is to be tried as a judge.
        tries_own_model: bool,
        judges: usize,
        qualified_judges: usize,
        /// The one with the most of the latest calls.
        busiest: Option<Target>,
        /// Those with enough training tasks for a batch.
        trainable: Vec<Target>,
        /// The most training tasks that any target has, and how many are enough.
        most_tasks: usize,
        tasks_needed: usize,
        /// Oldest first: those that the gate has yet to settle or to release, and those of this cycle.
        candidates: Vec<Checkpoint> = each,
        unread_pilots: usize,
    }

    /// The batches that lack a checkpoint, and who could train them.
    pub struct Queue from status::Queue {
        /// Oldest first, as they are leased.
        batches: Vec<QueuedBatch> = each,
        /// The last to ask for a batch, if that was lately.
        worker: Option<String>,
    }
}
