//! Questions and acts that span the stages of the loop.

mod dry_run;
mod episodes;
mod eval;
mod explain;
mod forget;
mod outlook;
mod restore;
mod rubrics;
mod status;
mod trial;

pub use dry_run::{DryRun, dry_run};
pub use episodes::{EpisodeSummary, Review, review, summarize};
pub use eval::{Eval, EvalRequest};
pub use explain::{Explanation, explain};
pub use forget::{Forgotten, episodes_named, forget};
pub use outlook::Outlook;
pub use restore::restore;
pub use rubrics::{decide, edit};
pub use status::{Status, TrialStatus, status};
pub use trial::{Tried, try_miner};
