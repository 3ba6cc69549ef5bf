//! What people know of episodes, and the weights that are fitted to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Basis, EpisodeId, Finding, Time};

/// A person's word on an episode. It outranks all else.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub episode: EpisodeId,
    pub failed: bool,
    pub at: Time,
}

/// One agent's weights, fitted to its labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    pub agent: String,
    pub labels: usize,
    /// Whether it did better than the plugins' own weights. Only then is it used.
    pub kept: bool,
    pub unfitted_auroc: f64,
    /// On labels that each fold was not fitted to.
    pub fitted_auroc: f64,
    pub bias: f64,
    /// What the weight of each kind of finding is multiplied by.
    pub scales: BTreeMap<String, f64>,
}

impl Fit {
    /// Feedback is where labels come from, and a rule holds whatever the labels say.
    pub fn covers(finding: &Finding) -> bool {
        finding.basis < Basis::Feedback
    }

    pub fn scale(&self, finding: &Finding) -> f64 {
        self.scales.get(&finding.kind).filter(|_| Self::covers(finding)).copied().unwrap_or(1.0)
    }
}
