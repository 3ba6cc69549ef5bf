//! LoRA adapters, by vLLM's routes.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};

use super::ModelServer;
use super::http::{LlmError, send};
use crate::model::CheckpointId;

impl ModelServer {
    /// Does nothing if the server has it already. The server itself opens `folder`.
    pub async fn load_adapter(&self, name: &CheckpointId, folder: &Path) -> Result<(), LlmError> {
        if self.serves(name).await? {
            return Ok(());
        }
        let request = json!({"lora_name": name, "lora_path": folder.to_string_lossy()});
        match self.post("/v1/load_lora_adapter", &request).await {
            // Loading twice is refused, and someone else may have been first.
            Err(error) if !self.serves(name).await? => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn unload_adapter(&self, name: &CheckpointId) -> Result<(), LlmError> {
        self.post("/v1/unload_lora_adapter", &json!({"lora_name": name})).await.map(drop)
    }

    async fn serves(&self, name: &CheckpointId) -> Result<bool, LlmError> {
        let listing = send(self.request(Method::GET, "/v1/models")).await?;
        let listing: Value = serde_json::from_slice(&listing).unwrap_or_default();
        Ok(listing["data"]
            .as_array()
            .is_some_and(|models| models.iter().any(|model| model["id"] == name.as_ref())))
    }
}
