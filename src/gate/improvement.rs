//! Whether the candidate is better.

use super::pairs::{gain_or_worst, measure, missing_share, scored_gain, source_means, too_many_missing};
use crate::model::{GateKind, GateOutcome, GateResult, Measure, Pair, Scores, Wins};
use crate::stats::{self, Bet, mean, negated};

/// Gains that cancel out may leave an error of rounding.
const TIE: f64 = 1e-9;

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
    let tested = measure("gain", pairs, &gains, e_value, bet);
    let scored_gains = source_means(pairs, scored_gain);
    let better = scored_gains.iter().filter(|gain| **gain > TIE).count();
    let worse = scored_gains.iter().filter(|gain| **gain < -TIE).count();
    let [incumbent, candidate] =
        [tested.incumbent, tested.candidate].map(|mean| 100.0 * mean.unwrap_or_default());
    let means = format!("scoring {candidate:.0}% against {incumbent:.0}%");
    let (outcome, reason) = if sources == 0 {
        (GateOutcome::Undecided, "there are no held-out tasks".into())
    } else if let Some(reason) = too_many_missing(pairs) {
        (GateOutcome::Undecided, reason)
    } else if e_value >= bet.threshold {
        (
            GateOutcome::Passed,
            format!("the candidate is better on {better} of {sources} sources and worse on {worse}, {means}"),
        )
    } else if stats::e_value(&negated(&scored_gains)) >= bet.threshold {
        (
            GateOutcome::Blocked,
            format!("the candidate is worse on {worse} of {sources} sources and better on {better}, {means}"),
        )
    } else if let Some(lacking) = bet.values_lacking(&gains) {
        let reason =
            format!("{sources} sources are too few to show this gain; it needs about {lacking} more");
        (GateOutcome::Undecided, reason)
    } else {
        (GateOutcome::Undecided, format!("{sources} sources show no gain"))
    };
    let gain = Measure { outcome, reason: reason.clone(), wins: Some(Wins { better, worse }), ..tested };
    GateResult::of(GateKind::Improvement, vec![gain], reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_counts_wins_and_losses_and_not_ties() {
        let scores = [vec![(0.0, 1.0); 14], vec![(1.0, 1.0); 17], vec![(1.0, 0.0)]].concat();
        let pair = |(source, (incumbent, candidate)): (usize, (f64, f64))| Pair {
            task: source.to_string(),
            source: source.to_string(),
            slices: Vec::new(),
            incumbent: Some(incumbent),
            candidate: Some(candidate),
        };
        let result = improvement(&Vec::from_iter(scores.into_iter().enumerate().map(pair)), 0.05, 0);
        assert_eq!(
            result.reason,
            "the candidate is better on 14 of 32 sources and worse on 1, scoring 97% against 56%"
        );
        assert_eq!(result.measures[0].wins, Some(Wins { better: 14, worse: 1 }));
    }
}
