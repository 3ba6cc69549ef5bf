//! The routes that a prompt's optimiser uses.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::bodies::Checkpoint;
use super::error::{ApiError, JsonResult};
use super::services::Services;
use super::training::Name;
use crate::llm::LlmError;
use crate::model::{BatchId, PlaybookRule, TaskId};
use crate::train::{self, Attempts, PromptTools};

#[derive(Deserialize, ToSchema)]
pub struct PromptRequest {
    worker: Name,
    /// The new text of each passage of the batch's `seed`. Left out, they stay as they are there.
    passages: Option<Vec<String>>,
    /// The whole playbook. Left out, it is the seed's.
    rules: Option<Vec<PlaybookRule>>,
    /// Those to try it on.
    #[serde(default)]
    tasks: Vec<TaskId>,
}

#[derive(Deserialize, ToSchema)]
pub struct ReflectionRequest {
    worker: Name,
    text: String,
    #[serde(default)]
    seed: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Text {
    pub text: String,
}

pub async fn rollouts(
    services: Services,
    Path(batch): Path<BatchId>,
    Json(request): Json<PromptRequest>,
) -> JsonResult<Attempts> {
    let play = async move |services: &Services| {
        let (batch, _) = services.leases.held(&batch, &request.worker.0)?;
        let prompt = train::rewrite(&services.store, &batch, request.passages, request.rules)
            .map_err(ApiError::of_request)?;
        let work = async |tools: PromptTools| tools.try_prompt(&batch, &prompt, &request.tasks).await;
        with_tools(services, work).await.map_err(ApiError::of_request)
    };
    services.with_plugins(play).await
}

pub async fn reflect(
    services: Services,
    Path(batch): Path<BatchId>,
    Json(request): Json<ReflectionRequest>,
) -> JsonResult<Text> {
    let failed = |error: anyhow::Error| {
        let would_recur = error.downcast_ref().is_some_and(LlmError::would_recur);
        let status = if would_recur { StatusCode::BAD_REQUEST } else { StatusCode::SERVICE_UNAVAILABLE };
        ApiError::new(status, format!("the reflector failed: {error:#}"))
    };
    let ask = async move |services: &Services| {
        let (batch, _) = services.leases.held(&batch, &request.worker.0)?;
        let work = async |tools: PromptTools| tools.reflect(&batch, request.text, request.seed).await;
        Ok(Text { text: with_tools(services, work).await.map_err(failed)? })
    };
    services.with_plugins(ask).await
}

pub async fn register(
    services: Services,
    Path(id): Path<BatchId>,
    Json(request): Json<PromptRequest>,
) -> JsonResult<Checkpoint> {
    let register = move |services: &Services| {
        let (batch, _) = services.leases.held(&id, &request.worker.0)?;
        let prompt = train::rewrite(&services.store, &batch, request.passages, request.rules)
            .map_err(ApiError::of_request)?;
        Ok(services.leases.register_prompt(&id, &request.worker.0, prompt)?.into())
    };
    services.blocking(register).await
}

pub async fn diff(services: Services, Path(id): Path<String>) -> JsonResult<Text> {
    let diff = move |services: &Services| {
        let store = &services.store;
        Ok(Text { text: train::diff(store, &store.require(id)?).map_err(ApiError::of_request)? })
    };
    services.blocking(diff).await
}

async fn with_tools<T>(
    services: &Services,
    work: impl AsyncFnOnce(PromptTools) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let Services { store, config, environment, plugins, .. } = services;
    work(PromptTools {
        store,
        config,
        session: &plugins.session(None)?,
        environment,
        servers: &plugins.model_servers()?,
    })
    .await
}
