//! Turns captured calls and imported logs into episodes.

mod abridging;
mod arrival;
mod background;
mod digests;
mod displacement;
mod export;
mod family;
mod feedback;
mod growth;
mod held;
mod history;
mod import;
mod key_index;
mod links;
mod live;
mod logged;
mod losses;
mod observed;
mod placement;
mod predecessor;
mod recorder;
mod redact;
mod shipping;

pub use arrival::Arrival;
pub use export::{export_calls, export_episode};
pub use feedback::FeedbackError;
pub use import::{Fault, Imported};
pub use losses::{Losses, count_lost_calls};
pub use recorder::Recorder;
pub use redact::Redactor;

#[cfg(test)]
mod tests;
