//! Anchors, against forgetting what recent traffic does not show.

mod kinds;
mod maker;
mod prompts;
mod survey;

pub use kinds::Kinds;
pub use maker::{AnchorMaker, AnchorReport};
