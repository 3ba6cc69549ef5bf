//! What a model server shows of itself.

use serde_json::Value;

use super::ModelServer;
use super::http::{LlmError, send};
use crate::config::AdapterProtocol;

impl ModelServer {
    /// None unless it is plainly one of those that we know.
    pub async fn kind(&self) -> Option<AdapterProtocol> {
        let listing = self.listing().await.ok()?;
        match listing["data"][0]["owned_by"].as_str() {
            Some("vllm") => Some(AdapterProtocol::Vllm),
            Some("sglang") => Some(AdapterProtocol::Sglang),
            Some("llamacpp") => Some(AdapterProtocol::LlamaCpp),
            // Ollama gives each model's publisher there.
            _ => {
                let version = self.get(&self.upstream.beside_version("api/version")).await.ok()?;
                version["version"].is_string().then_some(AdapterProtocol::Ollama)
            }
        }
    }

    /// With the fix, if the config takes it for another kind.
    pub async fn protocol_fault(&self) -> Option<String> {
        let kind = self.kind().await.filter(|kind| *kind != self.adapters.protocol)?;
        let more = if kind == AdapterProtocol::LlamaCpp { ", and adapters.presets" } else { "" };
        Some(format!("{} is {kind}; set adapters.protocol = \"{kind}\"{more}", self.upstream))
    }

    /// How many of the base model's adapters can answer at once. None if it does not say.
    pub async fn adapters_at_once(&self) -> Option<u64> {
        match self.adapters.protocol {
            AdapterProtocol::Vllm => {
                let metrics = send(self.get_request(&self.upstream.beside_version("metrics"))).await.ok()?;
                let metrics = String::from_utf8_lossy(&metrics);
                metrics.split_once("max_lora=\"")?.1.split('"').next()?.parse().ok()
            }
            // In these two the base model takes a place. For llama.cpp, 0 means no limit.
            AdapterProtocol::Sglang => {
                self.setting("get_server_info", "max_loras_per_batch").await?.checked_sub(1)
            }
            AdapterProtocol::LlamaCpp => self.setting("props", "max_instances").await?.checked_sub(1),
            AdapterProtocol::Ollama => Some(1),
        }
    }

    /// Gives a chat request what this server makes of `thinking` in a call to `/v1/messages`.
    pub(super) fn translate_thinking(&self, request: &mut Value) {
        // Without the switch, the agent sent `thinking` in a chat request, and so it goes as it is.
        let is_on = request["chat_template_kwargs"]["enable_thinking"].as_bool();
        let Some(is_on) = is_on.filter(|_| request["thinking"].is_object()) else { return };
        let budget = request["thinking"]["budget_tokens"].as_u64();
        match (self.adapters.protocol, budget) {
            (AdapterProtocol::Vllm, Some(budget)) => request["thinking_token_budget"] = budget.into(),
            (AdapterProtocol::LlamaCpp, Some(budget)) => request["thinking_budget_tokens"] = budget.into(),
            (AdapterProtocol::Ollama, _) if !is_on => request["reasoning_effort"] = "none".into(),
            _ => {}
        }
    }

    async fn setting(&self, route: &str, key: &str) -> Option<u64> {
        self.get(&self.upstream.beside_version(route)).await.ok()?[key].as_u64()
    }

    /// A chat request as the server's template renders it, or its tokens' spelling. None if it does not say.
    pub async fn rendered(&self, mut request: Value) -> Result<Option<String>, LlmError> {
        let (route, flag, place) = match self.adapters.protocol {
            AdapterProtocol::Vllm | AdapterProtocol::Sglang => {
                ("tokenize", Some("return_token_strs"), "/token_strs")
            }
            AdapterProtocol::Ollama => {
                ("v1/chat/completions", Some("_debug_render_only"), "/_debug_info/rendered_template")
            }
            AdapterProtocol::LlamaCpp => ("apply-template", None, "/prompt"),
        };
        if let Some(flag) = flag {
            request[flag] = true.into();
        }
        let body = match self.post(&self.upstream.beside_version(route), &request).await {
            Err(LlmError::Refused { .. }) => return Ok(None),
            body => serde_json::from_slice::<Value>(&body?).unwrap_or_default(),
        };
        Ok(match body.pointer(place) {
            Some(Value::String(text)) => Some(text.clone()),
            Some(Value::Array(tokens)) => Some(tokens.iter().filter_map(Value::as_str).collect()),
            _ => None,
        })
    }
}
