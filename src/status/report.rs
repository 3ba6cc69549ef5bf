//! What `outrigger status` shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::budgets::Budget;
use super::outlook::Outlook;
use crate::model::*;
use crate::train::Training;

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// When the episodes and the tasks were counted.
    pub counted_at: Time,
    pub funnel: Vec<Reached>,
    /// The first has the next step.
    pub stalls: Vec<Stall>,
    /// In the inbox.
    pub questions: usize,
    pub calls: usize,
    /// Of the last 30 days, by why each was not recorded, or by `retention`.
    pub lost_calls: BTreeMap<String, u64>,
    pub episodes: usize,
    pub mined: usize,
    pub failed: usize,
    pub rubrics: usize,
    pub tasks: usize,
    pub in_band: usize,
    pub batches: usize,
    pub checkpoints: usize,
    pub doubts: usize,
    /// By the judges' random sample.
    pub failure_rate: Option<Estimate>,
    /// Today's, by plugin and for rollouts.
    pub spend: Vec<Spend>,
    pub budgets: Vec<Budget>,
    /// What is not in service or waits for a person, each with the reason.
    pub warnings: Vec<String>,
    pub gates: Vec<Outlook>,
    pub live: Vec<Route>,
    pub trials: Vec<TrialStatus>,
    pub training: Vec<Training>,
    pub last_runs: BTreeMap<Job, Run>,
    pub fleet: Option<FleetReport>,
}

impl Status {
    pub(super) fn fill_funnel(&mut self) {
        let funnel = [
            (Stage::Episodes, self.episodes),
            (Stage::Mined, self.mined),
            (Stage::Failed, self.failed),
            (Stage::Rubrics, self.rubrics),
            (Stage::Tasks, self.tasks),
            (Stage::InBand, self.in_band),
            (Stage::Batches, self.batches),
            (Stage::Checkpoints, self.checkpoints),
            (Stage::Live, self.live.len()),
        ];
        self.funnel = funnel.map(|(stage, count)| Reached { stage, count }).into();
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Reached {
    pub stage: Stage,
    pub count: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TrialStatus {
    #[serde(flatten)]
    pub target: Target,
    pub checkpoint: CheckpointId,
    pub stage: Step,
    pub note: String,
    pub measures: Vec<Measure>,
}

/// The most pressing first. A cause comes before what follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StallKind {
    AwaitingApproval,
    BudgetSpent,
    RunFailed,
    TrainerFailed,
    NotReleased,
    GateUndecided,
    NoTrainer,
    HeldBack,
    NotRun,
    TurnedDown,
    NoTraffic,
    OpenEpisodes,
    NoFailures,
    NoTasks,
    TooFewInBand,
    NoQualifiedJudge,
}

/// The funnel's, in order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Episodes,
    Mined,
    Failed,
    Rubrics,
    Tasks,
    InBand,
    Batches,
    Checkpoints,
    Live,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Stage {
    pub(super) fn filled_by(job: Job) -> Self {
        match job {
            Job::Mine => Self::Mined,
            Job::Qualify | Job::Judge | Job::Audit => Self::Failed,
            Job::Draft => Self::Rubrics,
            Job::Simulate | Job::Synthesize => Self::Tasks,
            Job::Calibrate => Self::InBand,
            Job::Curate => Self::Batches,
            Job::Gate => Self::Live,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stall {
    pub kind: StallKind,
    /// The one that waits.
    pub stage: Stage,
    /// Null if it is not about one agent.
    pub agent: Option<String>,
    /// The one whose verdict it is about, if any.
    pub checkpoint: Option<CheckpointId>,
    pub cause: String,
    pub fix: String,
}
