//! Arguments that were put right. They are found from what the calls did, so in any language.

mod by_tool;
mod by_user;
mod comparison;
mod correction;

use outrigger_plugin::Episode;

use self::by_tool::by_tool;
pub use self::by_user::corrections_by_user;
pub use self::correction::{Correction, Evidence};
use crate::story::Story;

/// In order of turn.
pub fn corrections(episode: &Episode) -> Vec<Correction> {
    let story = Story::of(episode);
    let mut all = [corrections_by_user(&story), by_tool(&story)].concat();
    all.sort_by_key(|correction| (correction.turn, correction.evidence));
    all
}
