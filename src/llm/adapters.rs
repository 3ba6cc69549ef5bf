//! LoRA adapters, by vLLM's routes or SGLang's.

use std::path::Path;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ModelServer;
use super::http::{LlmError, send};
use crate::config::AdapterProtocol;
use crate::model::CheckpointId;

const LISTING_LIMIT: Duration = Duration::from_secs(30);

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
        let mut listing = self.get(&self.upstream.url("/v1/models")).await?;
        let cards = listing.get_mut("data").and_then(|cards| serde_json::from_value(cards.take()).ok());
        let mut cards: Vec<ModelCard> = cards.unwrap_or_default();
        // SGLang lists its one base model first, and gives its name as its root.
        if let (AdapterProtocol::Sglang, Some(base)) = (self.adapters.protocol, cards.first_mut()) {
            let info = self.get(&self.upstream.beside_version("get_model_info")).await?;
            base.root = info["model_path"].as_str().map(Into::into);
        }
        Ok(cards)
    }

    /// Null if there is no such route.
    async fn get(&self, url: &str) -> Result<Value, LlmError> {
        match send(self.get_request(url).timeout(LISTING_LIMIT)).await {
            Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(Value::Null),
            body => Ok(serde_json::from_slice(&body?).unwrap_or_default()),
        }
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

    /// A chat request as the server's template renders it, in its tokens' spelling. None if it does not say.
    pub async fn rendered(&self, mut request: Value) -> Result<Option<String>, LlmError> {
        request["return_token_strs"] = true.into();
        let body = match self.post(&self.upstream.beside_version("tokenize"), &request).await {
            Err(LlmError::Refused { .. }) => return Ok(None),
            body => serde_json::from_slice::<Value>(&body?).unwrap_or_default(),
        };
        Ok(body["token_strs"].as_array().map(|tokens| tokens.iter().filter_map(Value::as_str).collect()))
    }

    async fn manage(&self, route: &str, request: Value) -> Result<(), LlmError> {
        let url = match self.adapters.protocol {
            AdapterProtocol::Vllm => self.upstream.url(&format!("/v1/{route}")),
            AdapterProtocol::Sglang => self.upstream.beside_version(route),
        };
        self.post(&url, &request).await.map(drop)
    }
}
