//! The routes that a trainer uses: leases and checkpoints.

use anyhow::Context;
use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::extract::{Multipart, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, Services};
use crate::model::{BatchId, Checkpoint, StepReport, sha256};
use crate::train::{Adapter, CONFIG_FILE, WEIGHTS_FILE};

pub const ADAPTER_LIMIT_BYTES: usize = 2 << 30;
const MOST_STEPS: u32 = 100_000;

/// A name that the trainer chooses, for itself or for a rollout.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let fits = (1..=128).contains(&name.len()) && !name.contains(char::is_control);
        fits.then_some(Self(name)).ok_or("a name has 1 to 128 bytes and no control characters")
    }
}

#[derive(Deserialize)]
pub struct LeaseRequest {
    worker: Name,
    agent: Option<String>,
    awaiting: Option<Name>,
    #[serde(default)]
    waited_seconds: f64,
}

pub async fn lease(services: Services, Json(request): Json<LeaseRequest>) -> Result<Response, ApiError> {
    let seconds = services.config.train.lease.as_secs();
    let now = chrono::Utc::now();
    let since = now - TimeDelta::seconds(request.waited_seconds.clamp(0.0, f64::from(u32::MAX)) as i64);
    let awaiting = request.awaiting.map(|what| (what.0, since));
    let lease = move |services: &Services| {
        Ok(services.leases.lease(&request.worker.0, request.agent.as_deref(), now, awaiting)?)
    };
    let settings = services.config.train.clone();
    let Some(batch) = services.blocking(lease).await?.0 else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let mut leased = json!(batch);
    leased["weights"] = json!(settings.weights.get(&batch.target.model));
    leased["chat_template"] = json!(settings.read_chat_template()?);
    Ok(Json(json!({"batch": leased, "seconds": seconds})).into_response())
}

#[derive(Deserialize)]
pub struct FailureReport {
    worker: Name,
    message: String,
}

pub async fn report_failure(
    services: Services,
    Path(batch): Path<BatchId>,
    Json(FailureReport { worker, message }): Json<FailureReport>,
) -> Result<Json<Value>, ApiError> {
    if message.trim().is_empty() {
        return Err(ApiError::bad_request("`message` is empty; say why the worker failed"));
    }
    let report = move |services: &Services| {
        services.leases.report_failure(&batch, &worker.0, &message, chrono::Utc::now())?;
        Ok(json!({}))
    };
    services.blocking(report).await
}

pub async fn report(
    services: Services,
    Path(batch): Path<BatchId>,
    Json(report): Json<StepReport>,
) -> Result<Json<Value>, ApiError> {
    if !(1..=report.total.min(MOST_STEPS)).contains(&report.step) {
        return Err(ApiError::bad_request(format!(
            "`step` counts from 1 to `total`, and to {MOST_STEPS} at most"
        )));
    }
    services.blocking(move |services| Ok(services.leases.report(&batch, report).map(|()| json!({}))?)).await
}

pub async fn register(
    services: Services,
    Path(batch): Path<BatchId>,
    mut form: Multipart,
) -> Result<Json<Checkpoint>, ApiError> {
    let unreadable = |error: MultipartError| ApiError::new(error.status(), error.body_text());
    let mut worker = None;
    let mut hash = None;
    let mut adapter = Adapter::default();
    let mut has_parent = true;
    while let Some(field) = form.next_field().await.map_err(unreadable)? {
        match field.name() {
            Some("worker") => worker = Some(field.text().await.map_err(unreadable)?),
            Some("sha256") => hash = Some(field.text().await.map_err(unreadable)?),
            Some("from_base") => has_parent = field.text().await.map_err(unreadable)? != "true",
            Some(CONFIG_FILE) => adapter.config = field.bytes().await.map_err(unreadable)?,
            Some(WEIGHTS_FILE) => adapter.weights = field.bytes().await.map_err(unreadable)?,
            _ => {
                return Err(ApiError::bad_request(format!(
                    "the form takes only worker, sha256, from_base, {CONFIG_FILE} and {WEIGHTS_FILE}"
                )));
            }
        }
    }
    let worker = worker.ok_or_else(|| ApiError::bad_request("the form lacks the field `worker`"))?;
    let register = move |services: &Services| {
        if hash.is_some_and(|hash| !hash.trim().eq_ignore_ascii_case(&sha256(&adapter.weights))) {
            return Err(ApiError::bad_request(format!(
                "{WEIGHTS_FILE} does not have that `sha256`; send it again"
            )));
        }
        Ok(services.leases.register(&batch, &worker, &adapter, has_parent)?)
    };
    services.blocking(register).await
}

pub async fn file(services: Services, Path((id, name)): Path<(String, String)>) -> Result<Vec<u8>, ApiError> {
    if ![CONFIG_FILE, WEIGHTS_FILE].contains(&name.as_str()) {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            format!("a checkpoint's files are {CONFIG_FILE} and {WEIGHTS_FILE}"),
        ));
    }
    let read = move |services: &Services| {
        let path =
            services.store.folder().checkpoint(&services.store.require::<Checkpoint>(id)?.id).join(name);
        Ok(std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    Ok(services.blocking(read).await?.0)
}
