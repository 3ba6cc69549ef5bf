//! The demo's flags.

use std::path::PathBuf;

use clap::Args;

use crate::cli::python::PythonOptions;
use crate::model::MethodName;

#[derive(Args)]
pub struct Demo {
    /// A chat model's name on Hugging Face, or its folder
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    pub model: String,
    /// Picks the customers, and seeds the trainer
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u32,
    /// How the model is improved
    #[arg(long, default_value = "grpo")]
    pub method: MethodName,
    /// How many customers' traffic to learn from
    #[arg(long, value_name = "N", default_value_t = 340, value_parser = clap::value_parser!(u32).range(1..))]
    pub customers: u32,
    /// How many new customers the success rate is measured on
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    pub cases: u32,
    /// Training steps [default: the trainer's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub steps: Option<u32>,
    /// Have customers name an item, so that the agent must look up its order and then act
    #[arg(long)]
    pub lookups: bool,
    /// A control: train on shuffled rewards, which the gate should not promote
    #[arg(long)]
    pub shuffle_rewards: bool,
    /// An empty folder for this run's data [default: a new one in the cache folder]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub python: PythonOptions,
    /// End with the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}
