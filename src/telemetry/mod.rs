//! Logs, traces and metrics.

mod backdated;
mod call_span;
mod metrics;
mod progress;
mod traces;

pub use backdated::BackdatedTrace;
pub use call_span::{CallFacts, CallSpan, TraceParent};
pub use metrics::{Dropped, Metrics};
pub use progress::{Progress, Tally};
pub use traces::{Telemetry, captures_content, export_fault, is_exporting, trace_id};
