//! What mining learns about an episode.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    CallId, EpisodeId, Feedback, Finding, Fingerprint, Fit, PluginRef, SETTLING_WEIGHT, Time, UserKey,
};

/// The findings for one revision of an episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mined {
    pub episode: EpisodeId,
    pub agent: String,
    pub user_keys: Vec<UserKey>,
    /// The episode's last call, its time and its feedback, when it was mined.
    pub last_call: CallId,
    pub at: Time,
    pub feedback: Vec<Feedback>,
    pub first_mined_at: Time,
    pub miners: Vec<Mining>,
    /// The miners'.
    pub findings: Vec<Finding>,
    /// What the qualified judges agree on.
    pub panel: Option<Finding>,
    /// What other runs of its request show.
    pub repeats: Option<Finding>,
    #[serde(default)]
    pub fingerprint: Fingerprint,
    pub label: Option<KnownOutcome>,
    /// Why a person should look at it.
    pub doubt: Option<String>,
    pub side: Side,
}

/// One miner's work on one revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mining {
    pub plugin: PluginRef,
    /// A digest of the plugin, its config and the standing rules.
    pub setup: String,
    pub error: Option<String>,
    /// A miner that failed may only have run out of time.
    pub attempts: u8,
}

/// How an episode is known to have ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KnownOutcome {
    pub failed: bool,
    pub source: LabelSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LabelSource {
    Person,
    Feedback,
    Planted,
}

impl Mined {
    pub fn is_of(&self, last_call: &CallId, feedback: &[Feedback]) -> bool {
        self.last_call == *last_call && self.feedback == feedback
    }

    /// Drops the work of the other miners.
    pub fn retain_miners(&mut self, stays: impl Fn(&str) -> bool) {
        self.miners.retain(|mining| stays(&mining.plugin.name));
        self.findings.retain(|finding| stays(&finding.plugin.name));
    }

    /// Whether some turn is settled as failed.
    pub fn is_blamed(&self) -> bool {
        self.standing_findings().any(|finding| finding.weight >= SETTLING_WEIGHT)
    }

    /// A digest of all that plugins are told of it, but for the exact score.
    pub fn evidence(&self, fit: Option<&Fit>) -> String {
        let seems_failed = self.best_score(fit).map(|score| score > 0.5);
        let findings: Vec<_> = self.standing_findings().collect();
        super::digest(&(&self.last_call, &self.feedback, findings, self.label, seems_failed))
    }

    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(&self.panel).chain(&self.repeats)
    }

    pub fn all_findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.findings.iter_mut().chain(&mut self.panel).chain(&mut self.repeats)
    }

    pub fn standing_findings(&self) -> impl Iterator<Item = &Finding> {
        self.all_findings().filter(|finding| finding.overruled.is_none())
    }

    /// From 0 to 1. Unknown if a miner failed and no other found anything.
    pub fn failure_score(&self, fit: Option<&Fit>) -> Option<f64> {
        let is_known = self.all_findings().next().is_some()
            || !self.miners.is_empty() && self.miners.iter().all(|mining| mining.error.is_none());
        let fit = fit.filter(|fit| fit.kept);
        let weigh = |finding: &Finding| finding.weight * fit.map_or(1.0, |fit| fit.scale(finding));
        let log_odds = fit.map_or(0.0, |fit| fit.bias + fit.of_terms(&self.fingerprint.terms))
            + self.standing_findings().map(weigh).sum::<f64>();
        is_known.then(|| 1.0 / (1.0 + (-log_odds).exp()))
    }

    /// The label as 0 or 1, or else the failure score.
    pub fn best_score(&self, fit: Option<&Fit>) -> Option<f64> {
        self.label.map(|label| f64::from(label.failed)).or_else(|| self.failure_score(fit))
    }

    /// The turn of the heaviest finding against it, and the earliest of equals.
    pub fn blamed_turn(&self) -> Option<u32> {
        let blames = self.standing_findings().filter(|finding| finding.weight > 0.0);
        blames.max_by(|a, b| a.weight.total_cmp(&b.weight).then(b.turn.cmp(&a.turn))).map(|it| it.turn)
    }
}

/// The side that a user or an episode belongs to, for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Side {
    pub split_key: String,
    pub split: Split,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    Train,
    HeldOut,
}
