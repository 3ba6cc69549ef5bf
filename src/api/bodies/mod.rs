//! What the API shows of stored records. Each body is made from its record, so that a record can change while
//! the API stays as it is. Only small values, and reports that are never stored, are shown as they are.

mod conversion;
mod judging;
mod overview;
mod plugins;
mod releases;
mod rollouts;
mod rubrics;
mod runs;
mod tasks;
mod traffic;
mod training;
mod verdicts;

pub(super) use conversion::{bodies, each};
pub use judging::*;
pub use overview::*;
pub use plugins::*;
pub use releases::*;
pub use rollouts::*;
pub use rubrics::*;
pub use runs::*;
pub use tasks::*;
pub use traffic::*;
pub use training::*;
pub use verdicts::*;
