//! The gates' decisions, and their evidence.

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::conversion::{bodies, each};
use super::rollouts::Rollout;
use super::tasks::Task;
use crate::model::{self, CheckpointId, Decision, GateKind, GateOutcome, Measure, RunId, Target, VersionId};
use crate::release;

bodies! {
    /// The latest verdict on a candidate, without the `pairs` that are most of its size.
    pub struct VerdictSummary from model::Verdict {
        candidate: CheckpointId,
        /// Null for the base model.
        incumbent: Option<CheckpointId>,
        #[serde(flatten)]
        target: Target,
        version: Option<VersionId>,
        run: RunId,
        /// When its first gate began.
        at: DateTime<Utc>,
        /// A digest of the incumbent, the version, the gates' settings and what scores the tasks.
        inputs: String,
        /// Whether the candidate was live already, and was gated again for a new version of the agent.
        is_recheck: bool,
        #[serde(flatten)]
        evidence: Evidence = Into::into,
        /// How many candidates have been tested against this incumbent, each once for each of its verdicts, and
        /// the most that the chance of promoting any of them by mistake can be.
        candidates_tried: usize,
        repeated_alpha: f64,
        /// How many tasks were left out, because their reference does not pass in their world.
        unplayable: usize,
        /// How many held-out sources were too often used to show an improvement.
        worn_sources: usize,
        awaits_approval: bool,
        /// Set once its trace has been exported.
        trace_id: Option<String>,
        /// Those that it replaced when its inputs changed, oldest first.
        earlier: Vec<PastVerdict> = each,
    }

    pub struct Evidence from model::Evidence {
        verdict: Decision,
        reason: String,
        /// Those that ran.
        gates: Vec<GateResult> = each,
        #[serde(flatten)]
        scores: Scores = Into::into,
    }

    pub struct GateResult from model::GateResult {
        gate: GateKind,
        outcome: GateOutcome,
        reason: String,
        measures: Vec<Measure>,
        seconds: f64,
    }

    /// Of all the held-out tasks that were played and are not worn, which may be more than the test of improvement needed.
    pub struct Scores from model::Scores {
        tasks: usize,
        sources: usize,
        /// How many sources the test of improvement had to play at its first reading. Its bet was placed for those.
        planned_sources: usize,
        /// The share of tasks that lack a score.
        missing: f64,
        /// The mean difference of a source, with missing scores counted against the candidate.
        gain: Option<f64>,
        /// About how many more sources would show that gain, if it held.
        sources_lacking: Option<usize>,
        /// The kinds of request that the gate of harm had too few scores of to see a fall.
        not_covered: Vec<String>,
    }

    pub struct PastVerdict from model::PastVerdict {
        at: DateTime<Utc>,
        incumbent: Option<CheckpointId>,
        version: Option<VersionId>,
        verdict: Decision,
        reason: String,
        trace_id: Option<String>,
    }

    /// Both checkpoints' scores on one task. A score is from 0 to 1, or missing.
    pub struct Pair from model::Pair {
        task: String,
        /// Tasks with one source are not independent, so they count as one.
        source: String,
        #[serde(rename = "slice")]
        slices: Vec<String>,
        incumbent: Option<f64>,
        candidate: Option<f64>,
    }

    /// The gate's rollouts of one task. They expire before its verdict does.
    pub struct SideBySide from release::SideBySide {
        task: Task = Into::into,
        is_struck: bool,
        incumbent: Vec<Rollout> = each,
        candidate: Vec<Rollout> = each,
    }
}

/// The latest verdict on a candidate.
#[derive(Serialize, ToSchema)]
pub struct Verdict {
    #[serde(flatten)]
    summary: VerdictSummary,
    pairs: Vec<Pair>,
}

impl From<model::Verdict> for Verdict {
    fn from(mut verdict: model::Verdict) -> Self {
        let pairs = each(std::mem::take(&mut verdict.pairs));
        Self { summary: verdict.into(), pairs }
    }
}
