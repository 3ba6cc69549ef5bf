//! How well yes-or-no verdicts follow labels.

use super::share;
use crate::model::{Agreement, Estimate};

/// Each pair is a label and a verdict, true for failed.
///
/// Cohen's κ is a straight line in the share of agreements, so its interval is that share's.
pub fn agreement(pairs: &[(bool, bool)]) -> Agreement {
    let count =
        |is_counted: fn(&(bool, bool)) -> bool| pairs.iter().filter(|pair| is_counted(pair)).count() as f64;
    let all = pairs.len() as f64;
    let failed = count(|pair| pair.0);
    let flagged = count(|pair| pair.1);
    let caught = count(|pair| pair.0 && pair.1);
    let by_chance = (failed * flagged + (all - failed) * (all - flagged)) / (all * all);
    let kappa = |agreed: f64| ((agreed - by_chance) / (1.0 - by_chance)).max(-1.0);
    let agreed = share(count(|pair| pair.0 == pair.1), all).filter(|_| by_chance < 1.0);
    Agreement {
        answered: pairs.len(),
        kappa: agreed
            .map(|agreed| Estimate { value: kappa(agreed.value), interval: agreed.interval.map(kappa) }),
        precision: share(caught, flagged),
        recall: share(caught, failed),
    }
}

/// Fisher's exact test: the chance that the first group would get this many of the hits, or more, if the
/// two were alike. Each is its hits and its misses.
pub fn chance_of_excess([hits, misses]: [usize; 2], [other_hits, other_misses]: [usize; 2]) -> f64 {
    let log_choose = |n: usize, k: usize| (0..k).map(|i| ((n - i) as f64 / (i + 1) as f64).ln()).sum::<f64>();
    let first = hits + misses;
    let other = other_hits + other_misses;
    let all_hits = hits + other_hits;
    let ways = |hits| log_choose(first, hits) + log_choose(other, all_hits - hits);
    (hits..=first.min(all_hits)).map(|hits| (ways(hits) - log_choose(first + other, all_hits)).exp()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worked_table_gives_its_known_figures() {
        let table = [((true, true), 20), ((true, false), 5), ((false, true), 10), ((false, false), 15)];
        let Agreement { kappa, precision, recall, .. } =
            agreement(&table.map(|(pair, count)| vec![pair; count]).concat());
        for (found, known) in [(kappa, 0.4), (precision, 2.0 / 3.0), (recall, 0.8)] {
            assert!((found.unwrap().value - known).abs() < 1e-12);
        }
        assert!((chance_of_excess([3, 1], [1, 3]) - 17.0 / 70.0).abs() < 1e-12);
        assert!((chance_of_excess([0, 4], [4, 0]) - 1.0).abs() < 1e-12);
    }

    #[test]
    fn what_cannot_be_measured_stays_unknown() {
        assert_eq!(agreement(&[]), Agreement::default());
        assert_eq!(agreement(&[(false, false); 9]), Agreement { answered: 9, ..Agreement::default() });
    }

    #[test]
    fn a_judge_at_chance_seldom_has_an_interval_above_zero() {
        let mut random = fastrand::Rng::with_seed(1);
        for (failed, flagged) in [(0.5, 0.5), (0.5, 0.9), (0.2, 0.2)] {
            let mut trial = || {
                let pairs: Vec<_> =
                    (0..40).map(|_| (random.f64() < failed, random.f64() < flagged)).collect();
                agreement(&pairs).kappa.is_some_and(|kappa| kappa.interval[0] > 0.0)
            };
            assert!((0..2000).filter(|_| trial()).count() < 70, "{failed} {flagged}");
        }
    }
}
