//! Calls that the user put right.

use episode_reader::{Correction, Evidence, Story, clip, corrections_by_user};
use outrigger_plugin::Finding;

use crate::kind::CORRECTED;

/// A tool's error has a finding of its own.
pub fn find(story: &Story) -> Vec<Finding> {
    let finding = |it: Correction| Finding {
        advice: (it.evidence != Evidence::Guessed).then(|| clip(&it.describe()).into()),
        ..CORRECTED.at(it.turn, &it.quote)
    };
    corrections_by_user(story).into_iter().map(finding).collect()
}
