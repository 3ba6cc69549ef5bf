//! How a checkpoint gets into a model server, and into live traffic.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::{Fraction, Share, Upstream};
use crate::model::CheckpointId;
use crate::wire::Protocol;

table! {
    Release {
        shadow_calls: usize = 50,
        max_shadow_failures: Fraction = Fraction(0.05),
        canary_sources: usize = 200,
        canary_share: Share = Share(0.1),
        alpha: Share = Share(0.05),
        #[serde(with = "humantime_serde")]
        max_wait: Duration = Duration::from_hours(30 * 24),
        #[serde(with = "humantime_serde")]
        check_every: Duration = Duration::from_secs(30),
    }
}

table! {
    Adapters {
        protocol: AdapterProtocol = AdapterProtocol::Vllm,
        folder: Option<PathBuf> = None,
        /// The file that `llama-server --models-preset` reads.
        presets: Option<PathBuf> = None,
        load_command: Vec<String> = Vec::new(),
        unload_command: Vec<String> = Vec::new(),
        pass_env: Vec<String> = Vec::new(),
        base_aliases: std::collections::BTreeMap<String, String> = Default::default(),
        replicas: Vec<Upstream> = Vec::new(),
        replica_service: Option<Upstream> = None,
        /// Whether a fleet's couriers load them, so that the learner only waits.
        couriers: bool = false,
    }
}

impl Adapters {
    pub fn has_replicas(&self) -> bool {
        !self.replicas.is_empty() || self.replica_service.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AdapterProtocol {
    Vllm,
    Sglang,
    Ollama,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
}

impl std::fmt::Display for AdapterProtocol {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Vllm => "vllm",
            Self::Sglang => "sglang",
            Self::Ollama => "ollama",
            Self::LlamaCpp => "llama.cpp",
        })
    }
}

impl AdapterProtocol {
    /// SGLang takes an adapter's name on `/v1/responses`, and then answers with the base model.
    pub fn applies_adapters_in(self, protocol: Protocol) -> bool {
        (self, protocol) != (Self::Sglang, Protocol::Responses)
    }

    /// Whether outrigger converts an adapter for the server, which cannot open PEFT's files.
    pub fn takes_gguf(self) -> bool {
        matches!(self, Self::Ollama | Self::LlamaCpp)
    }

    /// The `model` by which a request asks for a checkpoint.
    pub fn model(self, base: &str, checkpoint: &CheckpointId) -> String {
        match self {
            Self::Vllm | Self::Ollama | Self::LlamaCpp => checkpoint.to_string(),
            Self::Sglang => format!("{base}:{checkpoint}"),
        }
    }
}
