//! Keeps the tasks whose rollouts differ in reward. GRPO learns nothing from a group that ties.

use outrigger_plugin::calibrate::{self, Decision, Guest};

calibrate::export!(Band);

struct Band;

impl Guest for Band {
    fn calibrate(rewards: Vec<Option<f64>>) -> Result<Decision, String> {
        let scored: Vec<f64> = rewards.iter().flatten().copied().collect();
        Ok(if scored.windows(2).any(|pair| pair[0] != pair[1]) {
            Decision::Keep
        } else if scored.len() < 2 || scored.len() * 2 < rewards.len() {
            Decision::SampleMore
        } else if scored[0] >= 1.0 {
            Decision::Harder
        } else {
            Decision::Easier
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mixed_rewards_are_in_band() {
        let (pass, fail) = (Some(1.0), Some(0.0));
        for (rewards, expected) in [
            (vec![fail, fail, pass], Decision::Keep),
            (vec![pass, pass, None], Decision::Harder),
            (vec![fail, fail, fail], Decision::Easier),
            (vec![pass, None], Decision::SampleMore),
            (vec![fail, fail, None, None, None], Decision::SampleMore),
            (vec![], Decision::SampleMore),
        ] {
            assert_eq!(Band::calibrate(rewards.clone()), Ok(expected), "{rewards:?}");
        }
    }
}
