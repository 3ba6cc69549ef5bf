//! Ollama serves an adapter as a model of its own, made from the base model and an uploaded file.

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{LlmError, send};
use super::{AdapterError, AdapterToLoad, ModelCard, ModelServer};
use crate::gguf::BaseModel;
use crate::model::{CheckpointId, sha256};

/// Its answer to `/api/show`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ShowResponse {
    modelfile: String,
    model_info: serde_json::Map<String, Value>,
    tensors: Vec<Tensor>,
}

#[derive(Deserialize)]
struct Tensor {
    name: String,
    shape: Vec<usize>,
}

/// It lists `:latest` after a name that was given no tag.
fn untagged(name: &str) -> &str {
    name.strip_suffix(":latest").unwrap_or(name)
}

pub(super) fn cards(listing: &Value) -> Vec<ModelCard> {
    let without_tag = |card: ModelCard| ModelCard { id: untagged(&card.id).into(), ..card };
    ModelCard::all_in(listing).into_iter().map(without_tag).collect()
}

/// It is asked by name, since it ignores letter case and supplies a tag, a namespace and a registry.
async fn show(server: &ModelServer, model: &str) -> Result<Option<ShowResponse>, LlmError> {
    match server.post(&server.upstream.beside_version("api/show"), &json!({"model": model})).await {
        Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
        body => serde_json::from_slice(&body?).or(Err(LlmError::Unreadable)),
    }
}

/// Its root is the file of its weights, which is named by its hash. So a `pull` of other weights is seen.
pub(super) async fn card(server: &ModelServer, model: &str) -> Result<Option<ModelCard>, LlmError> {
    Ok(show(server, model).await?.map(|shown| {
        let path = shown.modelfile.lines().find_map(|line| line.strip_prefix("FROM "));
        let blob = path.and_then(|path| path.rsplit(['/', '\\']).next());
        ModelCard { id: model.into(), root: blob.map(|blob| format!("./blobs/{blob}")) }
    }))
}

pub(super) async fn base_model(server: &ModelServer, model: &str) -> Result<BaseModel, AdapterError> {
    let ShowResponse { model_info, tensors, modelfile } =
        show(server, model).await?.ok_or_else(|| missing(model))?;
    if modelfile.lines().any(|line| line.starts_with("ADAPTER ")) {
        return Err(AdapterError::Setup(format!(
            "{model:?} has an adapter already, and Ollama takes only one; merge it into the weights"
        )));
    }
    let architecture = model_info.get("general.architecture").and_then(Value::as_str).unwrap_or_default();
    let largest = |value: &Value| value.as_array()?.iter().filter_map(Value::as_u64).max();
    let number = |value: &Value| value.as_u64().or_else(|| largest(value));
    Ok(BaseModel {
        architecture: architecture.into(),
        settings: model_info.iter().filter_map(|(key, value)| Some((key.clone(), number(value)?))).collect(),
        tensors: tensors.into_iter().map(|Tensor { name, shape }| (name, shape)).collect(),
    })
}

/// The new model has the base model's template and parameters.
pub(super) async fn load(
    server: &ModelServer,
    AdapterToLoad { name, base, .. }: &AdapterToLoad<'_>,
    file: Vec<u8>,
) -> Result<(), AdapterError> {
    let from = listed_name(server, base).await?;
    let digest = format!("sha256:{}", sha256(&file));
    let request = |route: &str| server.beside_version(Method::POST, route);
    send(request(&format!("api/blobs/{digest}")).body(file)).await?;
    let model = json!({"model": name, "from": from, "adapters": {"adapter.gguf": digest}, "stream": false});
    send(request("api/create").json(&model)).await.map_err(|error| explained(error, base))?;
    // Until it has made a token, Ollama has not tried the adapter.
    let start =
        json!({"model": name, "prompt": "Hi", "raw": true, "stream": false, "options": {"num_predict": 1}});
    send(request("api/generate").json(&start)).await.map(drop).map_err(|error| explained(error, base))
}

pub(super) async fn unload(server: &ModelServer, name: &CheckpointId) -> Result<(), LlmError> {
    match send(server.beside_version(Method::DELETE, "api/delete").json(&json!({"model": name}))).await {
        Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// `/api/create` minds letter case, and would download a model that it does not find.
async fn listed_name(server: &ModelServer, model: &str) -> Result<String, AdapterError> {
    let short = untagged(model).trim_start_matches("registry.ollama.ai/").trim_start_matches("library/");
    let listed = cards(&server.listing().await?).into_iter().find(|card| card.id.eq_ignore_ascii_case(short));
    listed.map(|card| card.id).ok_or_else(|| missing(model))
}

fn missing(model: &str) -> AdapterError {
    AdapterError::Setup(format!("Ollama has no model {model:?}; pull it, or create it"))
}

fn explained(error: LlmError, base: &str) -> AdapterError {
    let says = |words| matches!(&error, LlmError::Refused { body, .. } if body.contains(words));
    let cause = if says("loras are not yet implemented") {
        format!("Ollama runs {base:?} on its own engine, which takes no LoRA adapters")
    } else if says("runner has unexpectedly stopped") || says("GGML_ASSERT") {
        format!(
            "Ollama crashes when it runs {base:?} with an adapter. Either it lacks memory or, if its log has \
             GGML_ASSERT, its graph has no room for an adapter on so many projections. Flash attention \
             leaves more, so see that OLLAMA_FLASH_ATTENTION is not off"
        )
    } else if says("adapters are no longer supported") {
        "this release of Ollama takes no LoRA adapters (0.24 does)".into()
    } else {
        return error.into();
    };
    AdapterError::Setup(format!("{cause}; serve it with llama.cpp, vLLM or SGLang, or train a prompt"))
}
