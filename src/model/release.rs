//! The record of what went live and why, and what live traffic showed.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CallId, CheckpointId, EpisodeId, Id, Measure, ReleaseId, Target, Time};

/// One step in a checkpoint's release.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub id: ReleaseId,
    pub at: Time,
    #[serde(flatten)]
    pub target: Target,
    pub step: Step,
    /// None for the base model.
    pub checkpoint: Option<CheckpointId>,
    /// The one that is live after this step.
    pub live: Option<CheckpointId>,
    /// None if outrigger took the step by itself.
    pub by: Option<String>,
    pub reason: String,
    /// Whether it had not passed the gates.
    pub forced: bool,
    /// What the stage that it ends had measured.
    pub measures: Vec<Measure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Approve,
    Decline,
    Shadow,
    Canary,
    Live,
    Rollback,
    Pin,
    Unpin,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Step {
    /// Where it leaves a checkpoint.
    pub fn state(self) -> &'static str {
        match self {
            Self::Approve => "approved",
            Self::Decline => "declined",
            Self::Shadow => "in the shadow",
            Self::Canary => "a canary",
            Self::Live => "live",
            Self::Rollback => "rolled back",
            Self::Pin => "pinned",
            Self::Unpin => "no longer pinned",
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name =
            |id: &Option<CheckpointId>| id.as_ref().map_or("the base model".into(), ToString::to_string);
        write!(formatter, "{} is {}", name(&self.checkpoint), self.step.state())?;
        if self.step == Step::Rollback {
            write!(formatter, " and {} is live", name(&self.live))?;
        }
        let how = if self.forced { "forced by" } else { "by" };
        write!(formatter, ", {how} {}: {}", self.by.as_deref().unwrap_or("outrigger"), self.reason)
    }
}

/// How a checkpoint has answered copies of live calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shadowing {
    pub trial: ReleaseId,
    /// The last call that was looked at.
    pub after: CallId,
    pub calls: usize,
    /// Besides those, the copies that the server refused whoever was asked.
    pub skipped: usize,
    /// Where it gave an error or a broken reply, and the incumbent did not.
    pub failed: usize,
    /// Where it was the other way round.
    pub mended: usize,
    /// Where it called the same tools as the reply that was served.
    pub agreed: usize,
    pub first_failure: Option<String>,
}

impl Shadowing {
    /// It starts with the calls that follow the trial's own start.
    pub fn new(trial: &ReleaseId) -> Self {
        let (trial, after) = (trial.clone(), CallId::from_bits(trial.bits()));
        Self { trial, after, calls: 0, skipped: 0, failed: 0, mended: 0, agreed: 0, first_failure: None }
    }
}

/// The side of a canary that a call fell on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub trial: ReleaseId,
    /// A digest of what it was drawn by: an episode's label, a user or a first message.
    pub source: String,
    pub is_canary: bool,
}

/// A source's first episode in a canary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exposure {
    #[serde(flatten)]
    pub arm: Arm,
    pub episode: EpisodeId,
    pub at: Time,
    /// Whether a call failed, even if the proxy hid that from the agent.
    pub erred: bool,
    /// Whether the server lacked its arm's checkpoint for some call, so that it says nothing of that arm.
    pub strayed: bool,
}

/// Where a shadow or a canary stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialReport {
    pub trial: ReleaseId,
    pub note: String,
    pub measures: Vec<Measure>,
}
