//! A bet that is placed for a known number of values.
//!
//! Fixed stakes must keep wealth for values that may never come. With the number known in advance, the stake
//! can be the one that most often reaches the goal by the last value: bold when behind, and careful when
//! nearly there. Each stake depends only on earlier values, so the game stays fair, and Ville's inequality
//! holds as it does in `betting`. The order of the values must not depend on them.

/// The stakes are made for normal values. Aiming a little high makes up for the jumps of real ones.
const OVERSHOOT: f64 = 1.1;
/// Until values show their spread, it is taken to be that of this many tosses of two coins.
const PRIOR_VALUES: f64 = 4.0;
const PRIOR_SQUARE: f64 = 0.5;

/// What `wealth` becomes over the first `deadline` values, which are -1 or more. It rests once it is at `goal`.
pub(super) fn wealth_by_deadline(values: &[f64], deadline: usize, mut wealth: f64, goal: f64) -> f64 {
    let mut squares = PRIOR_VALUES * PRIOR_SQUARE;
    for (seen, value) in values.iter().take(deadline).enumerate() {
        if wealth >= goal || wealth <= f64::MIN_POSITIVE {
            break;
        }
        let spread_to_come = (squares / (PRIOR_VALUES + seen as f64) * (deadline - seen) as f64).sqrt();
        let chance = wealth / (OVERSHOOT * goal);
        let stake = normal_density_at_quantile(chance) / (chance * spread_to_come);
        wealth *= 1.0 + stake.min(1.0) * value;
        squares += value * value;
    }
    wealth
}

/// By Tukey's lambda distribution. An error here costs power, and never validity.
fn normal_density_at_quantile(chance: f64) -> f64 {
    const LAMBDA: f64 = 0.14;
    const SCALE: f64 = 4.91;
    1.0 / (SCALE * LAMBDA * (chance.powf(LAMBDA - 1.0) + (1.0 - chance).powf(LAMBDA - 1.0)))
}
