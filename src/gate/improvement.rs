//! Whether the candidate is better.

use super::pairs::{gain_or_worst, measure, missing_share, scored_gain, source_means, too_many_missing};
use crate::model::{GateKind, GateOutcome, GateResult, Measure, Pair, Scores};
use crate::stats::{self, Bet, mean, negated};

pub fn scores(pairs: &[Pair], alpha: f64, planned_sources: usize) -> Scores {
    let gains = source_means(pairs, gain_or_worst);
    let bet = Bet { threshold: 1.0 / alpha, planned: planned_sources };
    let is_shown = bet.e_value_above(&gains, 0.0) >= bet.threshold;
    Scores {
        tasks: pairs.len(),
        sources: gains.len(),
        planned_sources,
        missing: missing_share(pairs),
        gain: mean(&gains),
        sources_lacking: bet.values_lacking(&gains).filter(|_| !is_shown),
        not_covered: Vec::new(),
    }
}

/// Passes a candidate that is no better with probability `alpha` at most, however often it is read.
///
/// `planned_sources` is how many there were to play at the first reading, or 0. If it is more, no score may
/// bear on it or on the order of the pairs.
pub fn improvement(pairs: &[Pair], alpha: f64, planned_sources: usize) -> GateResult {
    let gains = source_means(pairs, gain_or_worst);
    let bet = Bet { threshold: 1.0 / alpha, planned: planned_sources };
    let sources = gains.len();
    let e_value = bet.e_value_above(&gains, 0.0);
    let (outcome, reason) = if sources == 0 {
        (GateOutcome::Undecided, "there are no held-out tasks".into())
    } else if let Some(reason) = too_many_missing(pairs) {
        (GateOutcome::Undecided, reason)
    } else if e_value >= bet.threshold {
        (GateOutcome::Passed, format!("the candidate is better on {sources} sources"))
    } else if stats::e_value(&negated(&source_means(pairs, scored_gain))) >= bet.threshold {
        (GateOutcome::Blocked, format!("the candidate is worse on {sources} sources"))
    } else if let Some(lacking) = bet.values_lacking(&gains) {
        let reason =
            format!("{sources} sources are too few to show this gain; it needs about {lacking} more");
        (GateOutcome::Undecided, reason)
    } else {
        (GateOutcome::Undecided, format!("{sources} sources show no gain"))
    };
    let tested = measure("gain", pairs, &gains, e_value, bet);
    GateResult::of(GateKind::Improvement, vec![Measure { outcome, reason: reason.clone(), ..tested }], reason)
}
