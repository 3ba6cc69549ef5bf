//! The method `examples`: from a batch to a checkpoint, with no worker.

mod excerpts;
mod form_trials;
mod forms;
mod lessons;
mod stand_ins;
mod terms;
mod trainer;
mod vocabulary;

pub use forms::MOST_FORM_ROLLOUTS;
pub use trainer::ExampleTrainer;
