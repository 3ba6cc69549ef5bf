//! The project's words as plain data. No I/O.

mod checkpoint;
mod episode;
mod evaluation;
mod failure_mode;
mod feedback;
mod finding;
mod id;
mod judge;
mod label;
mod message;
mod plugin;
mod rollout;
mod routing;
mod rubric;
mod run;
mod source;
mod task;
mod transcript;
mod verdict;
mod world;

pub use checkpoint::*;
pub use episode::*;
pub use evaluation::*;
pub use failure_mode::*;
pub use feedback::*;
pub use finding::*;
pub use id::*;
pub use judge::*;
pub use label::*;
pub use message::*;
pub use plugin::*;
pub use rollout::*;
pub use routing::*;
pub use rubric::*;
pub use run::*;
pub use source::*;
pub use task::*;
pub use transcript::*;
pub use verdict::*;
pub use world::*;

pub type Time = chrono::DateTime<chrono::Utc>;
