//! The job `gate`. It plays both checkpoints to gather the evidence by which `crate::gate` decides.

mod behaviour;
mod candidate_test;
mod comparisons;
mod eval_sets;
mod hacks;
mod harm;
mod improvement;
mod job;
mod pilot;
mod sanity;
mod test_set;
mod verdicts;

pub use comparisons::unreleased;
pub use job::{GateJob, GateReport, Gated};
pub use verdicts::Verdicts;
