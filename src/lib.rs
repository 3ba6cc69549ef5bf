//! A sidecar that makes a deployed LLM agent learn from its own mistakes.
//!
//! The product's interfaces are its command line, its admin API and its plugin contract.
//! This library offers only the entry point. `docs/architecture.md` maps the modules.

mod api;
mod app;
mod cli;
mod config;
mod env;
mod fleet;
mod gguf;
mod learn;
mod llm;
mod model;
mod ops;
mod plugin;
mod proxy;
mod record;
mod release;
mod schedule;
mod stats;
mod store;
mod telemetry;
mod train;
mod wire;

pub use cli::main;
