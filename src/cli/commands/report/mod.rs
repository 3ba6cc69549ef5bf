//! `outrigger report`: from logs to one page of failure modes, in a data folder that is then thrown away.

mod command;
mod findings;
mod page;

pub use command::{Report, run};
