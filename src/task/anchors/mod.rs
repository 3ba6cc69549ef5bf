//! Anchors, against forgetting what recent traffic does not show.

mod assignment;
mod kinds;
mod maker;
mod prompts;
mod survey;
mod writer;

pub use kinds::Kinds;
pub use maker::{AnchorMaker, AnchorReport};
