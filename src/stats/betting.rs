//! A test by betting, for the mean of values from -1 to 1.
//!
//! A gambler stakes a share of their wealth on each value. If the mean is not above zero the game is
//! at best fair, so by Ville's inequality their wealth ever reaches 1/alpha with probability alpha at
//! most. So it may be read at any time. Averaging over fixed stakes makes the order irrelevant.

use super::deadline::wealth_by_deadline;

const STAKES: [f64; 10] = [0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95];

/// Keeps an e-value finite, which JSON needs.
const MAX_E_VALUE: f64 = 1e300;

/// The most of a bet's wealth that is staked on its plan. The rest is for values that come after those.
const PLANNED_SHARE: f64 = 0.9;
/// A shorter plan gets less, since it is the likelier to need more values.
const FULL_PLAN: f64 = 50.0;

/// The evidence that the mean is above zero.
pub fn e_value(values: &[f64]) -> f64 {
    e_value_above(values, 0.0)
}

/// The evidence that the mean is above `null_mean`, which is above -1.
pub fn e_value_above(values: &[f64], null_mean: f64) -> f64 {
    wealth(&log_wealths(values, null_mean), 1.0)
}

pub fn negated(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| -value).collect()
}

/// A test that passes when its e-value reaches `threshold`.
#[derive(Clone, Copy)]
pub struct Bet {
    pub threshold: f64,
    /// How many values were to be had, before any was seen. With 0, their order does not matter.
    pub planned: usize,
}

impl Bet {
    pub fn unplanned(threshold: f64) -> Self {
        Self { threshold, planned: 0 }
    }

    /// The evidence that the mean is above `null_mean`, which is above -1.
    pub fn e_value_above(self, values: &[f64], null_mean: f64) -> f64 {
        let share = self.planned_share();
        let excesses = Vec::from_iter(values.iter().map(|value| (value - null_mean) / (1.0 + null_mean)));
        let planned = wealth_by_deadline(&excesses, self.planned, share, self.threshold);
        planned + (1.0 - share) * e_value_above(values, null_mean)
    }

    /// Each bound fails with probability 1/`threshold` at most, however often it is read.
    pub fn interval(self, values: &[f64]) -> [f64; 2] {
        [self.lower_bound(values), -Self::unplanned(self.threshold).lower_bound(&negated(values))]
    }

    /// About how many more values like these would pass. None past a thousand times as many.
    pub fn values_lacking(self, values: &[f64]) -> Option<usize> {
        let share = self.planned_share();
        let planned = wealth_by_deadline(values, self.planned, share, self.threshold);
        let log_wealths = log_wealths(values, 0.0);
        let passes = |times: &f64| planned + (1.0 - share) * wealth(&log_wealths, *times) >= self.threshold;
        let growth = std::iter::successors(Some(1.05), |times| Some(times * 1.05));
        let times = growth.take_while(|times| *times < 1000.0).find(passes)?;
        Some(((times - 1.0) * values.len() as f64).ceil() as usize)
    }

    /// The highest mean that the values show the true mean to be above.
    fn lower_bound(self, values: &[f64]) -> f64 {
        let mut refuted = -1.0;
        let mut plausible = 1.0;
        for _ in 0..24 {
            let middle = f64::midpoint(refuted, plausible);
            if self.e_value_above(values, middle) >= self.threshold {
                refuted = middle;
            } else {
                plausible = middle;
            }
        }
        refuted
    }

    fn planned_share(self) -> f64 {
        PLANNED_SHARE * (self.planned as f64 / FULL_PLAN).min(1.0)
    }
}

/// For each stake, the log of the wealth won by betting that the mean is above `null_mean`.
fn log_wealths(values: &[f64], null_mean: f64) -> [f64; STAKES.len()] {
    // The divisor keeps the worst loss at the stake.
    STAKES.map(|stake| {
        values.iter().map(|value| (stake * (value - null_mean) / (1.0 + null_mean)).ln_1p()).sum()
    })
}

fn wealth(log_wealths: &[f64], repeats: f64) -> f64 {
    let total: f64 = log_wealths.iter().map(|log_wealth| (log_wealth * repeats).exp()).sum();
    (total / log_wealths.len() as f64).min(MAX_E_VALUE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wealth_is_the_mean_over_the_stakes() {
        assert_eq!(e_value(&[]), 1.0);
        assert!((e_value(&[1.0]) - 1.5).abs() < 1e-12);
        assert!((e_value(&[1.0, -1.0]) - 0.6675).abs() < 1e-12);
        assert_eq!(e_value(&[1.0; 5000]), MAX_E_VALUE);
    }

    #[test]
    fn peeking_after_every_value_keeps_the_error_rate() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut false_alarm = || {
            let values: Vec<f64> = (0..80).map(|_| if random.bool() { 1.0 } else { -1.0 }).collect();
            (1..=values.len()).any(|seen| e_value(&values[..seen]) >= 20.0)
        };
        let false_alarms = (0..1000).filter(|_| false_alarm()).count();
        assert!((1..=50).contains(&false_alarms), "{false_alarms}");
    }

    #[test]
    fn the_lower_bound_is_below_the_true_mean_and_near_it() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut bound = || {
            let values: Vec<f64> = (0..200).map(|_| if random.f64() < 0.65 { 1.0 } else { -1.0 }).collect();
            Bet::unplanned(20.0).lower_bound(&values)
        };
        let bounds: Vec<f64> = (0..200).map(|_| bound()).collect();
        assert!(bounds.iter().filter(|bound| **bound > 0.3).count() <= 10);
        assert!(bounds.iter().sum::<f64>() / 200.0 > 0.05);
    }

    #[test]
    fn the_values_said_to_be_lacking_are_enough() {
        let values = [1.0, 1.0, -1.0, 0.0, 0.0];
        let rounds = 1 + Bet::unplanned(20.0).values_lacking(&values).unwrap().div_ceil(values.len());
        assert!(e_value(&values.repeat(rounds)) >= 20.0);
        assert!(e_value(&values.repeat(rounds * 8 / 10)) < 20.0);
        assert_eq!(Bet::unplanned(20.0).values_lacking(&[1.0, -1.0]), None);
    }

    /// How often a plan of 100 passes at any of its readings, with `more` values after those.
    fn planned_passes(more: usize, mut draw: impl FnMut(&mut fastrand::Rng) -> f64) -> usize {
        let bet = Bet { threshold: 20.0, planned: 100 };
        let mut random = fastrand::Rng::with_seed(3);
        let mut passes = || {
            let values = Vec::from_iter((0..100 + more).map(|_| draw(&mut random)));
            (20..=values.len()).step_by(20).any(|seen| bet.e_value_above(&values[..seen], 0.0) >= 20.0)
        };
        (0..1000).filter(|_| passes()).count()
    }

    #[test]
    fn a_plan_keeps_the_error_rate_whatever_the_values_and_however_many_come() {
        let tosses = planned_passes(100, |random| f64::from(random.bool()) - f64::from(random.bool()));
        let rare_losses = planned_passes(100, |random| if random.f64() < 0.1 { -0.9 } else { 0.1 });
        assert!((10..=55).contains(&tosses) && rare_losses <= 55, "{tosses} {rare_losses}");
    }

    #[test]
    fn a_plan_finds_twenty_points_on_a_hundred_values() {
        let passes =
            planned_passes(0, |random| f64::from(random.f64() < 0.78) - f64::from(random.f64() < 0.58));
        assert!(passes >= 850, "{passes}");
    }

    #[test]
    fn a_gain_that_a_plan_missed_can_still_be_shown() {
        let values = [vec![-1.0; 50], vec![1.0; 200]].concat();
        let bet = Bet { threshold: 20.0, planned: 50 };
        assert!(bet.e_value_above(&values[..50], 0.0) < 1.0 && bet.e_value_above(&values, 0.0) > 20.0);
    }
}
