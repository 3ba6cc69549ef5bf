//! Compares a canary's sources with the others, as they arrive.
//!
//! The sources are cut into blocks, each as short as it can be with one from either arm. So like times
//! are compared, and the blocks' differences can be bet on as those of pairs are.

use super::{betting, mean};
use crate::model::{GateOutcome, Measure};

/// Whether something bad befell a source.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Known(bool),
    Unknown,
}

/// Each source comes with whether it is the canary's, in the order of their arrival. Blocks a canary
/// that is no worse with probability `alpha` at most, however often it is read. The sample is the
/// canary's sources that were compared.
pub fn compare_arms(name: &str, sources: &[(bool, Reading)], alpha: f64) -> Measure {
    let mut differences = Vec::new();
    let mut arms = [Vec::new(), Vec::new()];
    let mut rest = sources;
    while let Some(last) = rest.iter().position(|(is_canary, _)| *is_canary != rest[0].0) {
        let block;
        (block, rest) = rest.split_at(last + 1);
        let known = |arm| {
            let readings = block.iter().filter(|(is_canary, _)| *is_canary == arm);
            let value = |(_, reading): &(_, Reading)| match reading {
                Reading::Known(is_bad) => Some(f64::from(*is_bad)),
                Reading::Unknown => None,
            };
            readings.filter_map(value).collect::<Vec<_>>()
        };
        let [others, canary] = [false, true].map(known);
        if let (Some(usual), Some(tried)) = (mean(&others), mean(&canary)) {
            differences.push(tried - usual);
            arms[0].extend(others);
            arms[1].extend(canary);
        }
    }
    let e_value = betting::e_value(&differences);
    let threshold = 1.0 / alpha;
    let [others, canary] =
        arms.each_ref().map(|arm| format!("{} of {}", arm.iter().sum::<f64>() + 0.0, arm.len()));
    Measure {
        name: name.into(),
        outcome: if e_value >= threshold { GateOutcome::Blocked } else { GateOutcome::Passed },
        reason: format!("{canary} of the canary's episodes had {name}, and {others} of the others"),
        incumbent: mean(&arms[0]),
        candidate: mean(&arms[1]),
        effect: mean(&differences),
        interval: (!differences.is_empty())
            .then(|| betting::Bet::unplanned(threshold).interval(&differences)),
        sample_size: arms[1].len(),
        e_value: Some(e_value),
        threshold: Some(threshold),
        wins: None,
    }
}

#[cfg(test)]
mod tests {
    use super::Reading::{Known, Unknown};
    use super::*;

    #[test]
    fn a_block_counts_once_both_arms_are_known() {
        let sources = [
            [(false, Known(false)), (false, Known(true)), (true, Known(true))],
            [(false, Unknown), (false, Unknown), (true, Known(true))],
            [(true, Unknown), (true, Known(false)), (false, Known(true))],
            [(false, Known(true)), (false, Known(true)), (false, Known(true))],
        ];
        let Measure { effect, reason, .. } = compare_arms("failures", &sources.concat(), 0.05);
        assert_eq!(effect, Some(-0.25));
        assert_eq!(reason, "1 of 2 of the canary's episodes had failures, and 2 of 3 of the others");
    }

    /// How many of 100 canaries are blocked at some look, while the traffic as a whole gets much worse.
    fn blocked(harm: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut is_blocked = || {
            let source = |index: u32| {
                let is_canary = random.f64() < 0.3;
                (is_canary, Known(random.f64() < f64::from(index) / 800.0 + harm * f64::from(is_canary)))
            };
            let sources: Vec<_> = (0..400).map(source).collect();
            (1..=4).any(|look| compare_arms("", &sources[..100 * look], 0.05).outcome == GateOutcome::Blocked)
        };
        (0..100).filter(|_| is_blocked()).count()
    }

    #[test]
    fn harm_is_found_and_drift_is_not_taken_for_it() {
        assert!(blocked(0.0) <= 5 && blocked(0.4) >= 90);
    }

    /// How many episodes a canary with the default settings has had if it is rolled back.
    fn rolled_back_after(random: &mut fastrand::Rng, harm: f64) -> Option<usize> {
        let mut errors = Vec::new();
        let mut failures = Vec::new();
        loop {
            for _ in 0..50 {
                let is_canary = random.f64() < 0.1;
                errors.push((is_canary, Known(random.f64() < 0.02)));
                failures.push((is_canary, Known(random.f64() < 0.2 + harm * f64::from(is_canary))));
            }
            let measures = [&errors, &failures].map(|sources| compare_arms("", sources, 0.025));
            let is_blocked = measures.iter().any(|measure| measure.outcome == GateOutcome::Blocked);
            if is_blocked || measures[1].sample_size >= 200 {
                return is_blocked.then_some(measures[1].sample_size);
            }
        }
    }

    #[test]
    #[ignore = "it takes minutes, to print a table of docs/measurements.md"]
    fn canary_table() {
        let mut random = fastrand::Rng::with_seed(1);
        for (harm, trials) in [(0.0, 1000), (0.1, 200), (0.2, 200), (0.4, 200), (0.8, 200)] {
            let mut lengths =
                Vec::from_iter((0..trials).filter_map(|_| rolled_back_after(&mut random, harm)));
            lengths.sort();
            let share = lengths.len() as f64 / f64::from(trials);
            println!("| {harm} | {trials} | {:.1}% | {:?} |", 100.0 * share, lengths.get(lengths.len() / 2));
            assert!(harm > 0.0 || share <= 0.05);
        }
    }
}
