//! Batches out and checkpoints in, checkpoints of examples, what a prompt's optimiser needs, and data sets for other trainers.

mod adapter;
mod borrowed_words;
mod chat;
mod dataset;
mod diff;
mod examples;
mod leases;
mod pieces;
mod prompts;
mod queue;

pub use adapter::{Adapter, CONFIG_FILE, WEIGHTS_FILE};
pub use dataset::{Dataset, Rows};
pub use diff::diff;
pub use examples::{ExampleTrainer, MOST_FORM_ROLLOUTS};
pub use leases::{Leases, TrainError};
pub use prompts::{Attempts, PromptTools, rewrite};
pub use queue::{Training, untrained_batches, waiting_examples};
