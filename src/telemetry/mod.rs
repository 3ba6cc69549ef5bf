//! Logs, traces and counters.

mod metrics;
mod progress;
mod traces;

pub use metrics::Metrics;
pub use progress::{Progress, Tally};
pub use traces::{Telemetry, trace_id};
