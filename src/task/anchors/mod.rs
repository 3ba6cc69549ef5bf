//! Anchors, against forgetting what recent traffic does not show.
//!
//! The base model writes requests for each kind that the traffic lacks, from the agent's prompt, the tool's
//! description and a few real training requests. The live model answers each. An answer of the intended kind
//! becomes the reference, and is scored only on its tool and enum value. A wrong one is corrected where the
//! request makes that safe, so a look-up or a refusal that nothing else explains may be corrected as a wrong
//! guess. Some anchors are rehearsed in training, and the gate of harm tests the others.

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
