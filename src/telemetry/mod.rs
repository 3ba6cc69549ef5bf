//! Logs, traces and metrics.

mod call_span;
mod metrics;
mod progress;
mod story;
mod traces;

pub use call_span::{CallFacts, CallSpan, TraceParent};
pub use metrics::{Dropped, Metrics};
pub use progress::{Progress, Tally};
pub use story::Story;
pub use traces::{Telemetry, captures_content, export_fault, is_exporting, trace_id};
