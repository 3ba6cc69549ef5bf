//! A gate's decision, and its evidence.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CheckpointId, RunId};

/// Both checkpoints' scores on one task. A score is from 0 to 1, or missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub task: String,
    /// Tasks with one source are not independent, so they count as one.
    pub source: String,
    #[serde(default)]
    pub slice: Option<String>,
    // Without this, serde would take a misspelt key for a missing score.
    #[serde(deserialize_with = "Option::deserialize")]
    pub incumbent: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub candidate: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Promote,
    Reject,
    Undecided,
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub verdict: Decision,
    pub reason: String,
    pub tasks: usize,
    pub sources: usize,
    /// The share of tasks that lack a score.
    pub missing: f64,
    /// The mean scores of the tasks that have both.
    pub incumbent_score: Option<f64>,
    pub candidate_score: Option<f64>,
    /// The mean difference of a source, with missing scores counted against the candidate.
    pub gain: Option<f64>,
    /// The gain's lower and upper confidence bounds. Each fails with probability alpha at most.
    pub interval: [f64; 2],
    pub e_value: f64,
    pub threshold: f64,
    pub harm_threshold: f64,
    pub slices: Vec<SliceEvidence>,
    /// About how many more sources would decide it, if the gain held.
    pub sources_lacking: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SliceEvidence {
    /// None for all the tasks together.
    pub slice: Option<String>,
    pub sources: usize,
    pub gain: Option<f64>,
    pub harm_e_value: f64,
}

/// The latest verdict on a candidate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub candidate: CheckpointId,
    /// None for the base model.
    pub incumbent: Option<CheckpointId>,
    pub run: RunId,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// How many held-out tasks were left out, because their reference does not pass in their world.
    pub unplayable: usize,
    pub pairs: Vec<Pair>,
}
