//! When to stop sampling: once one more rollout, and all that might follow it, would cost more than it
//! would save in wrong decisions. This is Bayes' rule for optimal stopping, solved backwards.

use outrigger_plugin::calibrate::Decision;

const MOST_ROLLOUTS: usize = 40;
/// A rollout's cost, where a wrong decision costs 1. At this price, tasks are sorted about as well as by
/// 16 rollouts each.
const PRICE: f64 = 0.0105;
const RATES: usize = 200;

/// The pass rates that are in band.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub low: f64,
    pub high: f64,
}

pub fn decide(passed: usize, scored: usize, limits: Limits) -> Decision {
    // Evenly spaced angles give Jeffreys' prior, which expects many tasks near 0 and 1.
    let rate = |at| (std::f64::consts::FRAC_PI_2 * (at as f64 + 0.5) / RATES as f64).sin().powi(2);
    let rates: Vec<f64> = (0..RATES).map(rate).collect();
    let room = MOST_ROLLOUTS.saturating_sub(scored);
    // For each number of further passes, or of further failures, the likelihood of all of them at each rate.
    let powers = |bases: Vec<f64>, least: usize| -> Vec<Vec<f64>> {
        let first: Vec<_> = bases.iter().map(|base| base.powi(least as i32)).collect();
        let next =
            |last: &Vec<f64>| Some(last.iter().zip(&bases).map(|(power, base)| power * base).collect());
        std::iter::successors(Some(first), next).take(room + 1).collect()
    };
    let passes = powers(rates.clone(), passed);
    let failures = powers(rates.iter().map(|rate| 1.0 - rate).collect(), scored - passed);
    let (low, high) =
        (rates.partition_point(|it| *it < limits.low), rates.partition_point(|it| *it <= limits.high));
    let stop = |more_passes: usize, more_failures: usize| {
        let weights =
            [(Decision::Easier, 0..low), (Decision::Keep, low..high), (Decision::Harder, high..RATES)].map(
                |(decision, band)| {
                    (
                        decision,
                        band.map(|at| passes[more_passes][at] * failures[more_failures][at]).sum::<f64>(),
                    )
                },
            );
        let (best, weight) = weights.into_iter().fold(weights[0], |a, b| if b.1 > a.1 { b } else { a });
        (best, 1.0 - weight / weights.iter().map(|(_, weight)| weight).sum::<f64>())
    };
    // For each number of further passes, the best decision after `further` more rollouts, and its cost.
    let mut later: Vec<(Decision, f64)> = Vec::new();
    for further in (0..=room).rev() {
        let best = |more: usize| {
            let (decision, risk) = stop(more, further - more);
            let chance = ((passed + more) as f64 + 0.5) / ((scored + further) as f64 + 1.0);
            match later
                .get(more..more + 2)
                .map(|next| PRICE + (1.0 - chance) * next[0].1 + chance * next[1].1)
            {
                Some(cost) if cost < risk => (Decision::SampleMore, cost),
                _ => (decision, risk),
            }
        };
        later = (0..=further).map(best).collect();
    }
    later[0].0
}
