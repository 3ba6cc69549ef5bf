//! Questions and acts that span the stages of the loop.

mod dataset;
mod dry_run;
mod episodes;
mod eval;
mod explain;
mod forget;
mod outlook;
mod prompts;
mod restore;
mod rubrics;
mod status;
mod trial;

pub use dataset::{Dataset, Rows};
pub use dry_run::{DryRun, dry_run};
pub use episodes::{EpisodeSummary, Review, review, summarize};
pub use eval::{Eval, EvalRequest};
pub use explain::{Explanation, explain};
pub use forget::{Forgotten, episodes_named, forget};
pub use outlook::Outlook;
pub use prompts::{Attempts, prompt_diff, reflect, rewrite, try_prompt};
pub use restore::restore;
pub use rubrics::{decide, edit};
pub use status::{Status, Training, TrialStatus, status};
pub use trial::{Tried, try_miner};
