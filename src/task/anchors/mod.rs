//! Anchors, against forgetting what recent traffic does not show.

mod assignment;
mod declines;
mod habits;
mod kinds;
mod long_requests;
mod maker;
mod prompts;
mod references;
mod survey;
mod writer;

pub use kinds::Kinds;
pub use maker::{AnchorMaker, AnchorReport};
