//! Keeps the tasks that are passed neither seldom nor nearly always. GRPO learns nothing from a group
//! that ties.

mod search;

use outrigger_plugin::calibrate::{self, Decision, Guest};
use outrigger_plugin::settings;
use search::Limits;

calibrate::export!(Band);

const USUAL: Limits = Limits { low: 0.15, high: 0.85 };
/// Fewer rollouts cannot show that most of them go unscored.
const FEWEST_TO_RETIRE: usize = 16;
/// Rewards that spread this far teach something whatever their mean.
const TELLING_SPREAD: f64 = 0.25;

struct Band;

impl Guest for Band {
    fn calibrate(rewards: Vec<Option<f64>>) -> Result<Decision, String> {
        let setting = |name| settings::get(name).ok().flatten();
        Ok(decide(&rewards, limits(setting("low"), setting("high"))?))
    }
}

fn limits(low: Option<String>, high: Option<String>) -> Result<Limits, String> {
    let read = |setting: Option<String>, usual| setting.map_or(Some(usual), |text| text.parse().ok());
    match (read(low, USUAL.low), read(high, USUAL.high)) {
        (Some(low), Some(high)) if 0.0 <= low && low < high && high <= 1.0 => Ok(Limits { low, high }),
        _ => Err("the settings `low` and `high` must be pass rates from 0 to 1, and `low` the lower".into()),
    }
}

fn decide(rewards: &[Option<f64>], limits: Limits) -> Decision {
    let scored: Vec<f64> = rewards.iter().flatten().copied().collect();
    let unscored = rewards.len() - scored.len();
    if unscored > scored.len() {
        return if rewards.len() >= FEWEST_TO_RETIRE { Decision::Retire } else { Decision::SampleMore };
    }
    let [least, most] = [f64::min, f64::max].map(|pick| scored.iter().copied().reduce(pick).unwrap_or(0.0));
    let is_graded = scored.iter().any(|reward| 0.0 < *reward && *reward < 1.0);
    match search::decide(scored.iter().filter(|reward| **reward >= 0.5).count(), scored.len(), limits) {
        Decision::Easier | Decision::Harder if is_graded && most - least >= TELLING_SPREAD => Decision::Keep,
        // Those that went unscored may well be its failures.
        Decision::Harder if unscored * 4 >= rewards.len() => Decision::Retire,
        decision => decision,
    }
}

#[cfg(test)]
mod tests;
