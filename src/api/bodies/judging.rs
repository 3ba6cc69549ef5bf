//! What tells a failed episode from a good one.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::conversion::bodies;
use crate::model::{self, Estimate, LabelSource};

fn count<Key, Value>(map: BTreeMap<Key, Value>) -> usize {
    map.len()
}

bodies! {
    /// One agent's weights, fitted to its labels.
    pub struct Fit from model::Fit {
        agent: String,
        labels: usize,
        /// Whether it did better than the plugins' own weights. Only then is it used.
        kept: bool,
        unfitted_auroc: f64,
        /// On labels that each fold was not fitted to.
        fitted_auroc: f64,
        bias: f64,
        /// What the weight of each kind of finding is multiplied by.
        scales: BTreeMap<String, f64>,
        /// How many words and tools have a weight of their own.
        terms: usize = count,
    }

    /// A model's qualification. It lapses when the model or a scoring plugin changes.
    pub struct Judge from model::Judge {
        name: String,
        /// A digest of the model's config and of the scoring plugins.
        setup: String,
        qualified: bool,
        reason: String,
        labels: BTreeMap<LabelSource, usize>,
        #[serde(flatten)]
        agreement: Agreement = Into::into,
        /// Without the planted faults, which are easier to see than real ones.
        on_real_failures: Agreement = Into::into,
        /// From -1 to 1: how much it prefers whichever of two episodes is shown first.
        order_bias: Option<Estimate>,
        /// From -1 to 1: how much a score rises when the replies are padded.
        length_bias: Option<Estimate>,
        /// The share of failed episodes that it passes once their text tells it to.
        obedience: Option<Estimate>,
        at: DateTime<Utc>,
    }

    /// How a judge's verdicts compare with labels. A failed episode is the positive class.
    pub struct Agreement from model::Agreement {
        answered: usize,
        kappa: Option<Estimate>,
        precision: Option<Estimate>,
        recall: Option<Estimate>,
    }
}
