//! LoRA adapters on a model server. vLLM and SGLang open PEFT's files, and the others take a converted one.

use bytes::Bytes;
use serde_json::{Value, json};

use super::http::LlmError;
use super::{AdapterError, AdapterToLoad, ModelCard, ModelServer, llama_cpp, ollama};
use crate::config::AdapterProtocol;
use crate::gguf::{self, BaseModel, ConvertError};
use crate::model::CheckpointId;

impl ModelServer {
    /// Empty if it has no such route.
    pub async fn models(&self) -> Result<Vec<ModelCard>, LlmError> {
        let mut listing = self.listing().await?;
        match self.adapters.protocol {
            AdapterProtocol::Vllm => Ok(ModelCard::all_in(&listing)),
            AdapterProtocol::Sglang => {
                let mut cards = ModelCard::all_in(&listing);
                // SGLang lists its one base model first, and gives its name as its root.
                if let Some(base) = cards.first_mut() {
                    let info = self.get(&self.upstream.beside_version("get_model_info")).await?;
                    base.root = info["model_path"].as_str().map(Into::into);
                }
                Ok(cards)
            }
            AdapterProtocol::Ollama => Ok(ollama::cards(&listing)),
            AdapterProtocol::LlamaCpp => {
                // The router goes on listing a model that it could not start.
                if let Some(Value::Array(entries)) = listing.get_mut("data") {
                    entries.retain(|entry| entry["status"]["failed"] != true);
                }
                Ok(ModelCard::all_in(&listing))
            }
        }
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

    /// `config` and `weights` are the content of its files, for a server that does not open them itself.
    pub async fn load_adapter(
        &self,
        adapter: &AdapterToLoad<'_>,
        config: Bytes,
        weights: Bytes,
    ) -> Result<(), AdapterError> {
        self.load(adapter, move |base| gguf::convert(&config, &weights, base)).await
    }

    /// The same for an adapter of this rank that changes nothing. Only PEFT's files of it need be in its folder.
    pub async fn load_probe(&self, adapter: &AdapterToLoad<'_>, rank: usize) -> Result<(), AdapterError> {
        self.load(adapter, move |base| gguf::probe(base, rank)).await
    }

    async fn load(
        &self,
        adapter: &AdapterToLoad<'_>,
        to_gguf: impl FnOnce(&BaseModel) -> Result<Vec<u8>, ConvertError> + Send + 'static,
    ) -> Result<(), AdapterError> {
        let Err(error) = self.try_to_load(adapter, to_gguf).await else { return Ok(()) };
        Err(self.protocol_fault().await.map_or(error, AdapterError::Setup))
    }

    async fn try_to_load(
        &self,
        adapter: &AdapterToLoad<'_>,
        to_gguf: impl FnOnce(&BaseModel) -> Result<Vec<u8>, ConvertError> + Send + 'static,
    ) -> Result<(), AdapterError> {
        let converted = async |base: BaseModel| {
            tokio::task::spawn_blocking(move || to_gguf(&base)).await.expect("conversion does not panic")
        };
        let loaded = match self.adapters.protocol {
            AdapterProtocol::Vllm | AdapterProtocol::Sglang => return Ok(self.load_peft(adapter).await?),
            AdapterProtocol::Ollama => {
                let file = converted(ollama::base_model(self, adapter.base).await?).await?;
                ollama::load(self, adapter, file).await
            }
            AdapterProtocol::LlamaCpp => {
                let file = converted(llama_cpp::base_model(self, adapter.base).await?).await?;
                llama_cpp::load(self, adapter, file).await
            }
        };
        if loaded.is_err() {
            // Both list an adapter before they have tried it, and one that is listed counts as loaded.
            let _ = self.unload_adapter(adapter.name).await;
        }
        loaded
    }

    async fn load_peft(&self, adapter: &AdapterToLoad<'_>) -> Result<(), LlmError> {
        let folder = adapter.folder_as_seen_by(self);
        let request = json!({"lora_name": adapter.name, "lora_path": folder.to_string_lossy()});
        match self.manage("load_lora_adapter", request).await {
            // Both refuse to load a name twice, and someone else may have been first.
            Err(LlmError::Refused { body, .. }) if body.replace(" been", "").contains("already loaded") => {
                Ok(())
            }
            outcome => outcome,
        }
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
