//! The operator's git repositories: their commits as sources of tasks, and their tests as a reward.

mod checkout;
mod git;
mod history;
mod patch;
mod tester;
pub use history::{History, Unfit};
pub use tester::Tester;
