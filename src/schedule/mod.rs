//! When jobs run, whose turn it is, and the record of each run. Each stage is handed its parts here.

mod cron;
mod cycle;
mod dry_run;
mod notes;
mod runner;
mod stages;
mod turns;
mod upkeep;

pub use cron::follow;
pub use cycle::{Cycle, Cycles};
pub use dry_run::DryRun;
pub use runner::Runner;
pub use stages::Stages;
pub use turns::{Busy, Turns};
pub use upkeep::Upkeep;
