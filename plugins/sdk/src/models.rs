//! The `llm` import behind a trait, so that a plugin's unit tests can stand in for it.

use crate::Refusal;
use crate::llm::{self, Model, Request};

/// The functions of [`llm`].
pub trait Models {
    fn models(&self, role: &str) -> Result<Vec<Model>, Refusal>;
    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>>;
    fn embed(&self, role: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Refusal>;
}

/// The host's own models. They can be reached only inside the sandbox.
pub struct HostModels;

impl Models for HostModels {
    fn models(&self, role: &str) -> Result<Vec<Model>, Refusal> {
        llm::models(role)
    }

    /// Any number of requests may be given.
    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>> {
        const MOST_AT_ONCE: usize = 256;
        requests.chunks(MOST_AT_ONCE).flat_map(llm::complete).collect()
    }

    fn embed(&self, role: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        llm::embed(role, texts)
    }
}
