//! `outrigger demo`: one pass through the loop, with an example agent and a real model.
//!
//! The sidecar here is the ordinary one, and knows the example only by its traffic and its
//! standing rule. The example's own count of its successes is printed, and goes nowhere else.

mod command;
mod options;
mod outcome;
mod report;
mod timeline;

pub use command::run;
pub use options::Demo;
