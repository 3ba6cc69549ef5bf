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
    /// By the terms of fingerprints. Empty if they did not help.
    #[serde(default)]
    pub terms: BTreeMap<u16, TermWeight>,
    /// A digest of all that it was fitted to.
    #[serde(default)]
    pub inputs: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TermWeight {
    /// The log of how seldom labelled episodes have the term.
    pub rarity: f64,
    pub weight: f64,
}

/// An episode's value for each of its terms: the rarity, scaled so that a long episode weighs no more.
pub fn term_values(terms: &[u16], rarity: impl Fn(u16) -> Option<f64>) -> Vec<(u16, f64)> {
    let known = Vec::from_iter(terms.iter().filter_map(|term| Some((*term, rarity(*term)?))));
    let length = known.iter().map(|(_, rarity)| rarity * rarity).sum::<f64>().sqrt().max(f64::EPSILON);
    known.into_iter().map(|(term, rarity)| (term, rarity / length)).collect()
}

impl Fit {
    /// Feedback is where labels come from, and a rule holds whatever the labels say.
    pub fn covers(finding: &Finding) -> bool {
        finding.basis < Basis::Feedback
    }

    /// In log-odds.
    pub fn of_terms(&self, terms: &[u16]) -> f64 {
        let values = term_values(terms, |term| Some(self.terms.get(&term)?.rarity));
        values.iter().map(|(term, value)| self.terms[term].weight * value).sum()
    }

    pub fn scale(&self, finding: &Finding) -> f64 {
        self.scales.get(&finding.kind).filter(|_| Self::covers(finding)).copied().unwrap_or(1.0)
    }
}
