//! Batches out and checkpoints in, what a prompt's optimiser needs, and data sets for other trainers.

mod adapter;
mod borrowed_words;
mod chat;
mod dataset;
mod leases;
mod prompts;
mod queue;

pub use adapter::{Adapter, CONFIG_FILE, WEIGHTS_FILE};
pub use dataset::{Dataset, Rows};
pub use leases::{Leases, TrainError};
pub use prompts::{Attempts, PromptTools, prompt_diff, rewrite};
pub use queue::{Training, untrained_batches};
