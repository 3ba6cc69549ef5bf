//! A LoRA adapter's two files, as PEFT writes them.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::model::{BatchId, CheckpointId, Id, digest_bytes};

pub const CONFIG_FILE: &str = "adapter_config.json";
pub const WEIGHTS_FILE: &str = "adapter_model.safetensors";

#[derive(Default)]
pub struct Adapter {
    pub config: Bytes,
    pub weights: Bytes,
}

impl Adapter {
    pub(super) fn files(&self) -> [(&'static str, &[u8]); 2] {
        [(CONFIG_FILE, &self.config), (WEIGHTS_FILE, &self.weights)]
    }

    pub fn read(folder: &Path) -> io::Result<Self> {
        let read = |name| std::fs::read(folder.join(name)).map(Bytes::from);
        Ok(Self { config: read(CONFIG_FILE)?, weights: read(WEIGHTS_FILE)? })
    }

    /// A digest of the batch and the files.
    pub fn checkpoint_id(&self, batch: &BatchId) -> CheckpointId {
        CheckpointId::of(&(batch, self.files().map(|(_, content)| digest_bytes(content))))
    }

    /// The model that its config says it was trained on.
    pub(super) fn base(&self) -> Option<String> {
        let config: Value = serde_json::from_slice(&self.config).ok()?;
        config["base_model_name_or_path"].as_str().filter(|name| !name.is_empty()).map(Into::into)
    }

    /// Its config with `target_modules` as the list that SGLang needs. None unless it is a pattern.
    pub fn config_with_listed_modules(&self) -> Option<Vec<u8>> {
        let mut config: Value = serde_json::from_slice(&self.config).ok()?;
        config["target_modules"].as_str()?;
        let names = self.header()?;
        let modules = names.keys().filter_map(|name| name.strip_suffix(".lora_A.weight")?.rsplit('.').next());
        config["target_modules"] = BTreeSet::from_iter(modules).into_iter().collect();
        Some(config.to_string().into())
    }

    /// A safetensors file starts with the length of its JSON header.
    fn header(&self) -> Option<Map<String, Value>> {
        let (length, rest) = self.weights.split_first_chunk()?;
        serde_json::from_slice(rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?).ok()
    }

    /// Catches a wrong or missing file. Whether the weights fit the model is for the model server to say.
    pub(super) fn check(&self) -> Result<(), String> {
        if serde_json::from_slice::<Map<String, Value>>(&self.config).is_err() {
            return Err(format!(
                "the form field {CONFIG_FILE} must hold PEFT's file of that name, a JSON object"
            ));
        }
        if self.header().is_none() {
            return Err(format!("the form field {WEIGHTS_FILE} must hold a safetensors file"));
        }
        Ok(())
    }
}
