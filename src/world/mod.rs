//! What answers the agent during a task: worlds that are fitted to its traffic, and the operator's sandboxes.

mod connection;
mod fidelity;
mod fitting;
mod mcp;
mod playing;
mod sandbox;
pub use fitting::{AgentWorlds, FitFailure, FittedWorld, SimulateReport, WorldFitter};
pub use playing::{NO_WORLD, WorldError, Worlds};
