//! What the gates of improvement and of harm both read from pairs of scores.

use crate::model::{Measure, Pair};
use crate::stats::{Bet, by_source_in_order, mean};

pub const MAX_MISSING_SHARE: f64 = 0.1;

pub(super) fn measure<'a>(
    name: &str,
    pairs: impl IntoIterator<Item = &'a Pair> + Clone,
    gains: &[f64],
    e_value: f64,
    bet: Bet,
) -> Measure {
    Measure {
        name: name.into(),
        incumbent: mean(&source_means(pairs.clone(), |pair| pair.candidate.and(pair.incumbent))),
        candidate: mean(&source_means(pairs, |pair| pair.incumbent.and(pair.candidate))),
        effect: mean(gains),
        interval: (!gains.is_empty()).then(|| bet.interval(gains)),
        sample_size: gains.len(),
        e_value: Some(e_value),
        threshold: Some(bet.threshold),
        ..Measure::default()
    }
}

pub(super) fn missing_share(pairs: &[Pair]) -> f64 {
    pairs.iter().filter(|pair| scored_gain(pair).is_none()).count() as f64 / pairs.len().max(1) as f64
}

pub(super) fn too_many_missing(pairs: &[Pair]) -> Option<String> {
    let missing = 100.0 * missing_share(pairs);
    let limit = 100.0 * MAX_MISSING_SHARE;
    (missing > limit).then(|| format!("{missing:.1}% of the tasks lack a score, and the limit is {limit}%"))
}

pub(super) fn scored_gain(pair: &Pair) -> Option<f64> {
    Some(pair.candidate? - pair.incumbent?)
}

/// A missing score counts against the candidate.
pub(super) fn gain_or_worst(pair: &Pair) -> Option<f64> {
    Some(pair.candidate.unwrap_or(0.0) - pair.incumbent.unwrap_or(1.0))
}

pub(super) fn source_means<'a>(
    pairs: impl IntoIterator<Item = &'a Pair>,
    value: fn(&Pair) -> Option<f64>,
) -> Vec<f64> {
    by_source_in_order(pairs.into_iter().map(|pair| (pair.source.as_str(), value(pair))))
}
