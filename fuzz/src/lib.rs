//! The sidecar's parsers, and what must hold for them on any input.

mod invariants;
pub mod model;
#[path = "../../src/wire/mod.rs"]
pub mod wire;

pub use invariants::*;
