//! Erasure, retention, and the restore of a backup without what has been erased since.

mod clock;
mod forget;
mod mixed_tables;
mod quotes;
mod restore;
mod retention;
mod subjects;

pub use forget::{Forgotten, forget};
pub use restore::restore;
pub use retention::Retention;
pub use subjects::{documents_named, episodes_named, knows_user};
