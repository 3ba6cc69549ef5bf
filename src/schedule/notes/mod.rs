//! Puts each stage's report into words, for the note of its run. No code reads these words.

mod episodes;
mod gate;
mod note;
mod tasks;

pub(super) use episodes::{audit, draft, judge, mine, qualify};
pub(super) use gate::gate;
pub(super) use note::Note;
pub(super) use tasks::{calibrate, curate, simulate, synthesize};
