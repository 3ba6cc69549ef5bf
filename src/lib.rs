//! A sidecar that makes a deployed LLM agent learn from its own mistakes.
//!
//! The product's interfaces are its command line, its admin API and its plugin contract.
//! This library offers only the entry point. `docs/architecture.md` maps the modules.

mod api;
mod app;
mod cli;
mod config;
mod embedded;
mod fleet;
mod gate;
mod gguf;
mod llm;
mod mine;
mod model;
mod plugin;
mod privacy;
mod process;
mod proxy;
mod recent;
mod record;
mod release;
mod repository;
mod rollout;
mod rubric;
mod schedule;
mod stats;
mod status;
mod store;
mod sync;
mod task;
mod telemetry;
mod train;
mod wire;
mod world;

pub use cli::main;
