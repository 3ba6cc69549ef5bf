//! LoRA adapters on a model server. vLLM and SGLang open PEFT's files, and the others take a converted one.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{LlmError, send};
use super::{ModelServer, llama_cpp, ollama};
use crate::config::AdapterProtocol;
use crate::gguf::{self, BaseModel, ConvertError};
use crate::model::CheckpointId;

const LISTING_LIMIT: Duration = Duration::from_secs(30);

/// A model or an adapter that a server lists.
#[derive(Deserialize)]
pub struct ModelCard {
    pub id: String,
    /// Where its weights came from, if the server says.
    pub root: Option<String>,
}

/// An adapter to be loaded.
pub struct Delivery<'a> {
    pub name: &'a CheckpointId,
    /// The name by which the agent calls the base model.
    pub base: &'a str,
    /// The folder under `checkpoints` that the server is to open.
    pub folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum AdapterError {
    #[error(transparent)]
    Server(#[from] LlmError),
    #[error(transparent)]
    Convert(#[from] ConvertError),
    /// The server is not set up to take any adapter for this model. It names the fix.
    #[error("{0}")]
    Setup(String),
}

impl ModelServer {
    /// Empty if it has no such route.
    pub async fn models(&self) -> Result<Vec<ModelCard>, LlmError> {
        let mut listing = self.get(&self.upstream.url("/v1/models")).await?;
        if let (AdapterProtocol::LlamaCpp, Some(Value::Array(entries))) =
            (self.adapters.protocol, listing.get_mut("data"))
        {
            // The router goes on listing a model that it could not start.
            entries.retain(|entry| entry["status"]["failed"] != true);
        }
        let cards = listing.get_mut("data").and_then(|cards| serde_json::from_value(cards.take()).ok());
        let mut cards: Vec<ModelCard> = cards.unwrap_or_default();
        match (self.adapters.protocol, cards.first_mut()) {
            // SGLang lists its one base model first, and gives its name as its root.
            (AdapterProtocol::Sglang, Some(base)) => {
                let info = self.get(&self.upstream.beside_version("get_model_info")).await?;
                base.root = info["model_path"].as_str().map(Into::into);
            }
            (AdapterProtocol::Ollama, _) => {
                cards.iter_mut().for_each(|card| card.id = ollama::untagged(&card.id).into());
            }
            _ => {}
        }
        Ok(cards)
    }

    /// The same, with `base` listed by that name if the server answers to it, and with its root.
    pub async fn models_with(&self, base: &str) -> Result<Vec<ModelCard>, LlmError> {
        let mut cards = self.models().await?;
        let own = match self.adapters.protocol {
            AdapterProtocol::Vllm | AdapterProtocol::Sglang => None,
            AdapterProtocol::Ollama => ollama::card(self, base).await?,
            AdapterProtocol::LlamaCpp => llama_cpp::card(self, base).await?,
        };
        if let Some(own) = own {
            cards.retain(|card| card.id != own.id);
            cards.push(own);
        }
        Ok(cards)
    }

    /// Null if there is no such route.
    pub(super) async fn get(&self, url: &str) -> Result<Value, LlmError> {
        match send(self.get_request(url).timeout(LISTING_LIMIT)).await {
            Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(Value::Null),
            body => Ok(serde_json::from_slice(&body?).unwrap_or_default()),
        }
    }

    /// `config` and `weights` are the content of its files, for a server that does not open them itself.
    pub async fn load_adapter(
        &self,
        delivery: &Delivery<'_>,
        config: Bytes,
        weights: Bytes,
    ) -> Result<(), AdapterError> {
        self.load(delivery, move |base| gguf::convert(&config, &weights, base)).await
    }

    /// The same for an adapter of this rank that changes nothing. Only PEFT's files of it need be in its folder.
    pub async fn load_probe(&self, delivery: &Delivery<'_>, rank: usize) -> Result<(), AdapterError> {
        self.load(delivery, move |base| gguf::probe(base, rank)).await
    }

    async fn load(
        &self,
        delivery: &Delivery<'_>,
        to_gguf: impl FnOnce(&BaseModel) -> Result<Vec<u8>, ConvertError> + Send + 'static,
    ) -> Result<(), AdapterError> {
        let Err(error) = self.try_to_load(delivery, to_gguf).await else { return Ok(()) };
        Err(self.protocol_fault().await.map_or(error, AdapterError::Setup))
    }

    async fn try_to_load(
        &self,
        delivery: &Delivery<'_>,
        to_gguf: impl FnOnce(&BaseModel) -> Result<Vec<u8>, ConvertError> + Send + 'static,
    ) -> Result<(), AdapterError> {
        let converted = async |base: BaseModel| {
            tokio::task::spawn_blocking(move || to_gguf(&base)).await.expect("conversion does not panic")
        };
        let loaded = match self.adapters.protocol {
            AdapterProtocol::Vllm | AdapterProtocol::Sglang => return Ok(self.load_peft(delivery).await?),
            AdapterProtocol::Ollama => {
                let file = converted(ollama::base_model(self, delivery.base).await?).await?;
                ollama::load(self, delivery, file).await
            }
            AdapterProtocol::LlamaCpp => {
                let file = converted(llama_cpp::base_model(self, delivery.base).await?).await?;
                llama_cpp::load(self, delivery, file).await
            }
        };
        if loaded.is_err() {
            // Both list an adapter before they have tried it, and one that is listed counts as loaded.
            let _ = self.unload_adapter(delivery.name).await;
        }
        loaded
    }

    async fn load_peft(&self, delivery: &Delivery<'_>) -> Result<(), LlmError> {
        let folder = self.folder_of(delivery);
        let request = json!({"lora_name": delivery.name, "lora_path": folder.to_string_lossy()});
        match self.manage("load_lora_adapter", request).await {
            // Both refuse to load a name twice, and someone else may have been first.
            Err(LlmError::Refused { body, .. }) if body.replace(" been", "").contains("already loaded") => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// As the server sees it.
    pub(super) fn folder_of(&self, Delivery { folder, .. }: &Delivery) -> PathBuf {
        self.adapters
            .folder
            .as_ref()
            .map_or_else(|| folder.clone(), |it| it.join(folder.file_name().unwrap_or_default()))
    }

    pub async fn unload_adapter(&self, name: &CheckpointId) -> Result<(), AdapterError> {
        match self.adapters.protocol {
            AdapterProtocol::Vllm | AdapterProtocol::Sglang => {
                Ok(self.manage("unload_lora_adapter", json!({"lora_name": name})).await?)
            }
            AdapterProtocol::Ollama => Ok(ollama::unload(self, name).await?),
            AdapterProtocol::LlamaCpp => llama_cpp::unload(self, name).await,
        }
    }

    async fn manage(&self, route: &str, request: Value) -> Result<(), LlmError> {
        let url = match self.adapters.protocol {
            AdapterProtocol::Sglang => self.upstream.beside_version(route),
            _ => self.upstream.url(&format!("/v1/{route}")),
        };
        self.post(&url, &request).await.map(drop)
    }
}
