//! LoRA adapters, by vLLM's routes or SGLang's.

use std::path::Path;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ModelServer;
use super::http::{LlmError, send};
use crate::config::AdapterProtocol;
use crate::model::CheckpointId;

/// A model or an adapter that a server lists.
#[derive(Deserialize)]
pub struct ModelCard {
    pub id: String,
    /// Where its weights came from, if the server says.
    pub root: Option<String>,
}

impl ModelServer {
    /// Empty if it has no such route.
    pub async fn models(&self) -> Result<Vec<ModelCard>, LlmError> {
        let listing = match send(self.request(Method::GET, "/v1/models")).await {
            Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => return Ok(Vec::new()),
            listing => listing?,
        };
        let mut listing: Value = serde_json::from_slice(&listing).unwrap_or_default();
        Ok(listing
            .get_mut("data")
            .and_then(|cards| serde_json::from_value(cards.take()).ok())
            .unwrap_or_default())
    }

    /// The server itself opens `folder`.
    pub async fn load_adapter(&self, name: &CheckpointId, folder: &Path) -> Result<(), LlmError> {
        match self
            .manage("load_lora_adapter", json!({"lora_name": name, "lora_path": folder.to_string_lossy()}))
            .await
        {
            // Both refuse to load a name twice, and someone else may have been first.
            Err(LlmError::Refused { body, .. }) if body.replace(" been", "").contains("already loaded") => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub async fn unload_adapter(&self, name: &CheckpointId) -> Result<(), LlmError> {
        self.manage("unload_lora_adapter", json!({"lora_name": name})).await
    }

    async fn manage(&self, route: &str, request: Value) -> Result<(), LlmError> {
        let url = match self.adapters.protocol {
            AdapterProtocol::Vllm => self.upstream.url(&format!("/v1/{route}")),
            AdapterProtocol::Sglang => self.upstream.beside_version(route),
        };
        self.post(&url, &request).await.map(drop)
    }
}
