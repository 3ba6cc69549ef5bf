//! A LoRA adapter's two files, as PEFT writes them.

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

    /// Catches a wrong or missing file. Whether the weights fit the model is for the model server to say.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_object = |json| serde_json::from_slice::<Map<String, Value>>(json).is_ok();
        if !is_object(&self.config) {
            return Err(format!(
                "the form field {CONFIG_FILE} must hold PEFT's file of that name, a JSON object"
            ));
        }
        // A safetensors file starts with the length of its JSON header.
        let header = self
            .weights
            .split_first_chunk()
            .and_then(|(length, rest)| rest.get(..u64::from_le_bytes(*length).try_into().ok()?));
        if !header.is_some_and(is_object) {
            return Err(format!("the form field {WEIGHTS_FILE} must hold a safetensors file"));
        }
        Ok(())
    }
}
