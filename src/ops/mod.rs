//! Questions and acts that span the stages of the loop.

mod episodes;
mod forget;
mod restore;
mod rubrics;
mod status;
mod trial;

pub use episodes::{EpisodeSummary, Review, review, summarize};
pub use forget::{Forgotten, episodes_named, forget};
pub use restore::restore;
pub use rubrics::{decide, edit};
pub use status::{Status, status};
pub use trial::{Tried, try_miner};
