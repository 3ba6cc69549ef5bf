//! Builds the parts and starts them.

mod admin_server;
mod sidecar;
mod wiring;

pub use admin_server::{AdminServer, Owner};
pub use sidecar::Sidecar;
