//! What went live, and why.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::conversion::{bodies, each, optional};
use super::training::Checkpoint;
use super::verdicts::Verdict;
use crate::model::{self, CheckpointId, Measure, Prompt, ReleaseId, Step, Target};
use crate::release::{self, Act, Origin, Prospect, Topic};
use crate::status;

bodies! {
    /// One step in a checkpoint's release.
    pub struct Release from model::Release {
        id: ReleaseId,
        at: DateTime<Utc>,
        #[serde(flatten)]
        target: Target,
        step: Step,
        /// Null for the base model.
        checkpoint: Option<CheckpointId>,
        /// The one that is live after this step.
        live: Option<CheckpointId>,
        /// Null if outrigger took the step by itself.
        by: Option<String>,
        reason: String,
        /// Whether it had not passed the gates.
        forced: bool,
        /// What the stage that it ends had measured.
        measures: Vec<Measure>,
    }

    /// Who answers one target's calls.
    pub struct Route from model::Route {
        #[serde(flatten)]
        target: Target,
        /// The live one. Null for the base model.
        checkpoint: Option<CheckpointId>,
        /// Those that were live before it, oldest first.
        replaced: Vec<CheckpointId>,
        trial: Option<LiveTrial> = optional,
        /// While it is, only a person changes it.
        pinned: bool,
        /// Those of the checkpoints that it keeps loaded that are prompts.
        prompts: BTreeMap<CheckpointId, Prompt>,
        /// Its last change.
        last: Option<Release> = optional,
    }

    /// A checkpoint on its way to all the traffic.
    pub struct LiveTrial from model::LiveTrial {
        /// The release that began this stage.
        id: ReleaseId,
        checkpoint: CheckpointId,
        since: DateTime<Utc>,
        /// Null in the shadow.
        canary: Option<Canary> = optional,
        /// Whether a person began it, so that it goes on while promotion is off.
        by_hand: bool,
    }

    /// Settled as the canary begins, so that no later config moves an episode to the other arm.
    pub struct Canary from model::Canary {
        share: f64,
        /// Whether a user's episodes go to one arm together.
        by_user: bool,
    }

    pub struct Promotion from release::Promotion {
        checkpoint: Checkpoint = Into::into,
        verdict: Option<Verdict> = optional,
        /// Whether the verdict is against what is live now, under today's settings.
        verdict_stands: bool,
        trace_url: Option<String>,
        releases: Vec<Release> = each,
        /// From it back to the calls in production.
        origins: Vec<Origin>,
        /// What a person can do now, without force.
        acts: Vec<Act>,
        approvers: Vec<String>,
        /// The name that the reader's token signs with.
        signer: Option<String>,
        /// What its own batch teaches. Failure modes come first, by size.
        learnt: Vec<Topic>,
        prospect: Prospect,
    }

    pub struct Explanation from status::Explanation {
        /// The record itself, and then what it was made from.
        origins: Vec<Origin>,
        /// In the order of the loop.
        led_to: Vec<Origin>,
        /// How many more there are of those.
        not_shown: usize,
        /// On the checkpoint that it is or is about, or else on those that it led to. Their `pairs` are empty.
        verdicts: Vec<Verdict> = each,
    }
}
