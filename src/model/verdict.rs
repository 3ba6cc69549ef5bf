//! The gates' decision, and its evidence.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{CheckpointId, Estimate, RunId, Target, TaskId, Time, VersionId};

/// Both checkpoints' scores on one task. A score is from 0 to 1, or missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub task: String,
    /// Tasks with one source are not independent, so they count as one.
    pub source: String,
    #[serde(rename = "slice", default, deserialize_with = "one_or_more")]
    pub slices: Vec<String>,
    // Without this, serde would take a misspelt key for a missing score.
    #[serde(deserialize_with = "Option::deserialize")]
    pub incumbent: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub candidate: Option<f64>,
}

fn one_or_more<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`slice` must be a string, or a list of strings")]
    enum Names {
        One(Option<String>),
        More(Vec<String>),
    }
    Ok(match Names::deserialize(input)? {
        Names::One(name) => name.into_iter().collect(),
        Names::More(names) => names,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Promote,
    Reject,
    Undecided,
}

/// In the order that they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum GateKind {
    Sanity,
    Improvement,
    Harm,
    Behaviour,
    Audit,
    Approval,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum GateOutcome {
    #[default]
    Passed,
    Undecided,
    Blocked,
}

macro_rules! shown_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

shown_as_serialized!(Decision, GateKind, GateOutcome);

/// One comparison of the two checkpoints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Measure {
    pub name: String,
    pub outcome: GateOutcome,
    pub reason: String,
    pub incumbent: Option<f64>,
    pub candidate: Option<f64>,
    /// A difference, a ratio or a share, as `docs/gates.md` says for each.
    pub effect: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub sample_size: usize,
    pub e_value: Option<f64>,
    /// For the e-value if there is one, and else for the interval. None if it is only reported.
    pub threshold: Option<f64>,
    /// Only the test of improvement counts these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wins: Option<Wins>,
}

/// On how many sources the candidate scored higher, and on how many lower, by the tasks that both have a score on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Wins {
    pub better: usize,
    pub worse: usize,
}

impl Measure {
    pub fn estimated(name: &str, estimate: Option<Estimate>, sample_size: usize) -> Self {
        let (effect, interval) = estimate.map(|it| (it.value, it.interval)).unzip();
        Self { name: name.into(), effect, interval, sample_size, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: GateKind,
    pub outcome: GateOutcome,
    pub reason: String,
    pub measures: Vec<Measure>,
    pub seconds: f64,
}

impl GateResult {
    pub fn new(gate: GateKind, outcome: GateOutcome, reason: impl Into<String>) -> Self {
        Self { gate, outcome, reason: reason.into(), measures: Vec::new(), seconds: 0.0 }
    }

    /// It goes by its worst measure, and has the reason `passed` if they all pass.
    pub fn of(gate: GateKind, measures: Vec<Measure>, passed: impl Into<String>) -> Self {
        let result = match worst(&measures) {
            Some(worst) if worst.outcome != GateOutcome::Passed => {
                Self::new(gate, worst.outcome, &worst.reason)
            }
            _ => Self::new(gate, GateOutcome::Passed, passed),
        };
        Self { measures, ..result }
    }
}

/// The first of the worst.
pub fn worst(measures: &[Measure]) -> Option<&Measure> {
    measures.iter().rev().max_by_key(|measure| measure.outcome)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub verdict: Decision,
    pub reason: String,
    /// Those that ran.
    pub gates: Vec<GateResult>,
    #[serde(flatten)]
    pub scores: Scores,
}

/// Of all the held-out tasks that were played and are not worn, which may be more than the test of improvement needed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scores {
    pub tasks: usize,
    pub sources: usize,
    /// How many sources the test of improvement had to play at its first reading. Its bet was placed for those.
    #[serde(default)]
    pub planned_sources: usize,
    /// The share of tasks that lack a score.
    pub missing: f64,
    /// The mean difference of a source, with missing scores counted against the candidate.
    pub gain: Option<f64>,
    /// About how many more sources would show that gain, if it held.
    pub sources_lacking: Option<usize>,
    /// The kinds of request that the gate of harm had too few scores of to see a fall.
    #[serde(default)]
    pub not_covered: Vec<String>,
}

/// The latest verdict on a candidate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub candidate: CheckpointId,
    /// None for the base model.
    pub incumbent: Option<CheckpointId>,
    #[serde(flatten)]
    pub target: Target,
    pub version: Option<VersionId>,
    pub run: RunId,
    /// When its first gate began.
    pub at: Time,
    /// A digest of the incumbent, the version, the gates' settings and what scores the tasks.
    pub inputs: String,
    /// Whether the candidate was live already, and was gated again for a new version of the agent.
    pub is_recheck: bool,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// How many candidates have been tested against this incumbent, each once for each of its verdicts, and
    /// the most that the chance of promoting any of them by mistake can be.
    pub candidates_tried: usize,
    pub repeated_alpha: f64,
    /// How many tasks were left out, because their reference does not pass in their world.
    pub unplayable: usize,
    /// How many held-out sources were too often used to show an improvement.
    pub worn_sources: usize,
    pub awaits_approval: bool,
    /// Set once its trace has been exported.
    pub trace_id: Option<String>,
    /// The command line reads the API's list of verdicts as this type, and that list leaves them out.
    #[serde(default)]
    pub pairs: Vec<Pair>,
    /// The tasks that the test of improvement placed its bet for, in its order.
    #[serde(default)]
    pub plan: Vec<TaskId>,
    /// Those that it replaced when its inputs changed, oldest first.
    pub earlier: Vec<PastVerdict>,
}

impl Verdict {
    /// Whether every other gate has passed.
    pub fn needs_approval(&self) -> bool {
        self.evidence
            .gates
            .last()
            .is_some_and(|it| (it.gate, it.outcome) == (GateKind::Approval, GateOutcome::Undecided))
    }

    /// Whether it stands until its inputs change. The sanity gate's faults may be the server's, and get mended.
    pub fn is_final(&self) -> bool {
        let got_past_sanity = self.evidence.gates.iter().any(|it| it.gate != GateKind::Sanity);
        self.needs_approval() || self.evidence.verdict != Decision::Undecided && got_past_sanity
    }

    /// Whether it was tested, and lacks at most the proof of a gain.
    pub fn shows_no_harm(&self) -> bool {
        let Evidence { gates, scores, .. } = &self.evidence;
        let is_fine = |it: &GateResult| {
            it.outcome == GateOutcome::Passed
                || (it.gate, it.outcome) == (GateKind::Improvement, GateOutcome::Undecided)
        };
        scores.sources > 0 && gates.iter().all(is_fine)
    }

    /// The earlier verdicts, and then this one.
    pub fn into_history(self) -> Vec<PastVerdict> {
        let Self {
            at,
            incumbent,
            version,
            evidence: Evidence { verdict, reason, .. },
            trace_id,
            mut earlier,
            ..
        } = self;
        earlier.push(PastVerdict { at, incumbent, version, verdict, reason, trace_id });
        earlier
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastVerdict {
    pub at: Time,
    pub incumbent: Option<CheckpointId>,
    pub version: Option<VersionId>,
    pub verdict: Decision,
    pub reason: String,
    pub trace_id: Option<String>,
}

/// The candidates that one held-out source has tested for an improvement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldOutUse {
    #[serde(flatten)]
    pub target: Target,
    pub split_key: String,
    /// Each with the time of its first test.
    pub candidates: Uses,
}

pub type Uses = std::collections::BTreeMap<CheckpointId, Time>;

/// One thing for each of the two checkpoints that are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Both<T> {
    pub incumbent: T,
    pub candidate: T,
}

impl<T> Both<T> {
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Both<U> {
        Both { incumbent: change(self.incumbent), candidate: change(self.candidate) }
    }

    pub fn as_ref(&self) -> Both<&T> {
        Both { incumbent: &self.incumbent, candidate: &self.candidate }
    }
}

impl<T> Both<Option<T>> {
    /// None unless both are known.
    pub fn known(self) -> Option<Both<T>> {
        Some(Both { incumbent: self.incumbent?, candidate: self.candidate? })
    }
}
