//! Lessons whose wanted reply is in words: what it should say, and in what manner.

mod accepted;
mod edit;
mod lesson;
mod tasks;
mod wishes;

pub use accepted::Accepted;
pub use lesson::ProseLesson;
pub use tasks::tasks;
pub use wishes::{wish_criteria, wished_kind};
