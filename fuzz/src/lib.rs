//! The sidecar's parsers, and what must hold for them on any input.

mod invariants;
pub mod model;
#[allow(clippy::duplicate_mod, reason = "it is private to `wire`")]
#[path = "../../src/wire/sse.rs"]
mod sse;
#[path = "../../src/wire/mod.rs"]
pub mod wire;

pub use invariants::*;
