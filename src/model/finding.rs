//! What mining learns about an episode.

use serde::{Deserialize, Serialize};

use super::{CallId, EpisodeId, Feedback, UserKey};

/// Evidence that one turn went badly or well.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub turn: u32,
    pub kind: String,
    /// Log-odds of failure: above zero for a failure, below zero for a success.
    pub weight: f64,
    pub quote: String,
    pub plugin: PluginRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginRef {
    pub name: String,
    pub hash: String,
}

/// The findings for one revision of an episode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mined {
    pub episode: EpisodeId,
    pub agent: String,
    pub user_keys: Vec<UserKey>,
    /// The episode's last call, and its feedback, when it was mined.
    pub last_call: CallId,
    pub feedback: Vec<Feedback>,
    pub miners: Vec<PluginRef>,
    pub findings: Vec<Finding>,
    /// One message for each miner that failed on it.
    pub errors: Vec<String>,
    /// How many times this revision was mined. A miner that failed may only have run out of time.
    pub attempts: u8,
    pub side: Side,
}

impl Mined {
    pub fn is_of(&self, last_call: &CallId, feedback: &[Feedback]) -> bool {
        self.last_call == *last_call && self.feedback == feedback
    }

    /// From 0 to 1, and 0.5 where the evidence is even. Unknown if every miner failed.
    pub fn failure_score(&self) -> Option<f64> {
        let log_odds: f64 = self.findings.iter().map(|finding| finding.weight).sum();
        (self.errors.len() < self.miners.len()).then(|| 1.0 / (1.0 + (-log_odds).exp()))
    }
}

/// The side that a user or an episode belongs to, for good.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    pub split_key: String,
    pub split: Split,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    Train,
    HeldOut,
}
