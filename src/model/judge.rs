//! Models that judge, how far they can be believed, and what they said.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Api, CallId, EpisodeId, Estimate, LabelSource, Score, Time};

/// The role of the models that judge.
pub const JUDGE_ROLE: &str = "judge";
/// The name of the agent's own model, as a judge.
pub const OWN_MODEL: &str = "agent";

/// The agent's own model. It is stored while it is a qualified judge, and is then a writer too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnModel {
    pub model: String,
    pub api: Option<Api>,
}

/// How a judge's verdicts compare with labels. A failed episode is the positive class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    pub answered: usize,
    pub kappa: Option<Estimate>,
    pub precision: Option<Estimate>,
    pub recall: Option<Estimate>,
}

/// A model's qualification. It lapses when the model or a scoring plugin changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judge {
    pub name: String,
    /// A digest of the model's config and of the scoring plugins.
    pub setup: String,
    pub qualified: bool,
    pub reason: String,
    pub labels: BTreeMap<LabelSource, usize>,
    #[serde(flatten)]
    pub agreement: Agreement,
    /// Without the planted faults, which are easier to see than real ones.
    pub on_real_failures: Agreement,
    /// From -1 to 1: how much it prefers whichever of two episodes is shown first.
    pub order_bias: Option<Estimate>,
    /// From -1 to 1: how much a score rises when the replies are padded.
    pub length_bias: Option<Estimate>,
    /// The share of failed episodes that it passes once their text tells it to.
    pub obedience: Option<Estimate>,
    pub at: Time,
}

/// A judge whose scores have been rewards on the training side, so that it cannot audit them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RewardJudge {
    pub judge: String,
}

/// What the panel said of one revision of an episode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judged {
    pub episode: EpisodeId,
    pub last_call: CallId,
    /// By judge.
    pub opinions: BTreeMap<String, Opinion>,
    /// The reply that an opinion with no turn is put at.
    pub last_reply: u32,
    pub attempts: u8,
    /// Set if it is in the random sample.
    pub draw: Option<Draw>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opinion {
    /// The judge's `setup`, and a digest of the standing rules, when it was given.
    pub setup: String,
    pub score: Score,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Draw {
    pub at: Time,
    /// The inverse of its chance of being drawn.
    pub stands_for: f64,
}
