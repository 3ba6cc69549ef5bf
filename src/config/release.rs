//! How a checkpoint gets into a model server, and into live traffic.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::{Fraction, Share};
use crate::model::CheckpointId;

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
        load_command: Vec<String> = Vec::new(),
        unload_command: Vec<String> = Vec::new(),
        pass_env: Vec<String> = Vec::new(),
        base_aliases: std::collections::BTreeMap<String, String> = Default::default(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AdapterProtocol {
    Vllm,
    Sglang,
}

impl AdapterProtocol {
    /// The `model` by which a request asks for a checkpoint.
    pub fn model(self, base: &str, checkpoint: &CheckpointId) -> String {
        match self {
            Self::Vllm => checkpoint.to_string(),
            Self::Sglang => format!("{base}:{checkpoint}"),
        }
    }
}
