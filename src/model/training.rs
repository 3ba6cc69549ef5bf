//! How a batch is trained, and how that goes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BatchId, Measure, Prompt, Target, Time};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MethodName {
    Grpo,
    Echo,
    Sft,
    Distill,
    Prompt,
    Examples,
}

impl MethodName {
    pub fn trains_weights(self) -> bool {
        !matches!(self, Self::Prompt | Self::Examples)
    }
}

impl std::fmt::Display for MethodName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(tag = "name", rename_all = "lowercase")]
pub enum Method {
    #[default]
    Grpo,
    Echo {
        weight: f64,
    },
    Sft,
    /// With no teacher, it is the same model shown the reference, or else the hint.
    Distill {
        teacher: Option<String>,
    },
    /// It starts from this.
    Prompt {
        seed: Prompt,
    },
    /// `curate` makes its checkpoint. No worker is given such a batch.
    Examples,
}

/// What a worker reports after an optimiser's step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepReport {
    pub worker: String,
    /// Counts from 1.
    pub step: u32,
    pub total: u32,
    pub reward: Option<f64>,
    pub loss: Option<f64>,
    pub world_loss: Option<f64>,
    pub groups: Option<u32>,
    pub tied_groups: Option<u32>,
    pub replies: Option<u32>,
    pub cut_replies: Option<u32>,
    pub unscored: Option<u32>,
    pub seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainingStep {
    pub batch: BatchId,
    pub at: Time,
    #[serde(flatten)]
    pub report: StepReport,
}

/// What makes a batch a pilot: a short run on one environment alone, whose checkpoint is never released.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PilotPlan {
    pub environment: String,
    pub steps: u32,
    /// A digest of what paid its tasks.
    pub scoring: String,
}

/// What a pilot showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pilot {
    pub batch: BatchId,
    #[serde(flatten)]
    pub target: Target,
    pub environment: String,
    pub at: Time,
    pub held_back: bool,
    pub reason: String,
    /// One for each step.
    pub rewards: Vec<Option<f64>>,
    /// Shares of the groups and of the replies in training.
    pub tied_groups: Option<f64>,
    pub cut_replies: Option<f64>,
    pub measures: Vec<Measure>,
}
