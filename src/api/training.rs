//! The routes that a trainer uses: leases and checkpoints.

use anyhow::Context;
use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::extract::{Multipart, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, ResponseBuilder, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::bodies::{Batch, Checkpoint};
use super::error::{ApiError, JsonResult};
use super::operation::{Input, Operation, Output};
use super::services::Services;
use crate::model::{self, BatchId, sha256};
use crate::train::{Adapter, CONFIG_FILE, WEIGHTS_FILE};

pub const ADAPTER_LIMIT_BYTES: usize = 2 << 30;
const MOST_STEPS: u32 = 100_000;
const NAME_LIMIT_BYTES: usize = 128;

/// A name that the trainer chooses, for itself or for a rollout.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let fits = (1..=NAME_LIMIT_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        fits.then_some(Self(name)).ok_or("a name has 1 to 128 bytes and no control characters")
    }
}

impl PartialSchema for Name {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .description(Some("Chosen by the caller: 1 to 128 bytes, with no control characters."))
            .min_length(Some(1))
            .max_length(Some(NAME_LIMIT_BYTES))
            .into()
    }
}

impl ToSchema for Name {}

#[derive(Deserialize, ToSchema)]
pub struct LeaseRequest {
    worker: Name,
    /// The only one that this worker trains.
    agent: Option<String>,
    /// What the worker is waiting for, which `status` shows.
    awaiting: Option<Name>,
    #[serde(default)]
    waited_seconds: f64,
}

#[derive(Serialize, ToSchema)]
struct Lease {
    batch: LeasedBatch,
    /// How long it lasts unless it is renewed.
    seconds: u64,
}

#[derive(Serialize, ToSchema)]
struct LeasedBatch {
    #[serde(flatten)]
    batch: Batch,
    /// What to load in the place of `model`.
    weights: Option<String>,
    /// Jinja text to render with in the place of the model's own.
    chat_template: Option<String>,
}

pub struct LeaseIfAny(Option<Lease>);

impl IntoResponse for LeaseIfAny {
    fn into_response(self) -> Response {
        self.0.map_or_else(|| StatusCode::NO_CONTENT.into_response(), |lease| Json(lease).into_response())
    }
}

impl Output for LeaseIfAny {
    fn describe(operation: &mut Operation) {
        <Json<Lease> as Output>::describe(operation);
        operation
            .responds(StatusCode::NO_CONTENT, ResponseBuilder::new().description("No batch is waiting."));
    }
}

pub async fn lease(services: Services, Json(request): Json<LeaseRequest>) -> Result<LeaseIfAny, ApiError> {
    let seconds = services.config.train.lease.as_secs();
    let now = chrono::Utc::now();
    let since = now - TimeDelta::seconds(request.waited_seconds.clamp(0.0, f64::from(u32::MAX)) as i64);
    let awaiting = request.awaiting.map(|what| (what.0, since));
    let lease = move |services: &Services| {
        Ok(services.leases.lease(&request.worker.0, request.agent.as_deref(), now, awaiting)?)
    };
    let settings = services.config.train.clone();
    let Some(batch) = services.blocking(lease).await?.0 else {
        return Ok(LeaseIfAny(None));
    };
    let weights = settings.weights.get(&batch.target.model).cloned();
    let batch = LeasedBatch { batch: batch.into(), weights, chat_template: settings.read_chat_template()? };
    Ok(LeaseIfAny(Some(Lease { batch, seconds })))
}

#[derive(Serialize, ToSchema)]
pub struct Acknowledged {}

#[derive(Deserialize, ToSchema)]
pub struct FailureReport {
    worker: Name,
    /// Its first 2,000 characters are kept.
    message: String,
}

pub async fn report_failure(
    services: Services,
    Path(batch): Path<BatchId>,
    Json(FailureReport { worker, message }): Json<FailureReport>,
) -> JsonResult<Acknowledged> {
    if message.trim().is_empty() {
        return Err(ApiError::bad_request("`message` is empty; say why the worker failed"));
    }
    let report = move |services: &Services| {
        services.leases.report_failure(&batch, &worker.0, &message, chrono::Utc::now())?;
        Ok(Acknowledged {})
    };
    services.blocking(report).await
}

#[derive(Deserialize, ToSchema)]
pub struct StepReport {
    worker: String,
    /// Counts from 1.
    step: u32,
    total: u32,
    reward: Option<f64>,
    loss: Option<f64>,
    world_loss: Option<f64>,
    groups: Option<u32>,
    tied_groups: Option<u32>,
    replies: Option<u32>,
    cut_replies: Option<u32>,
    unscored: Option<u32>,
    seconds: Option<f64>,
}

impl From<StepReport> for model::StepReport {
    fn from(report: StepReport) -> Self {
        Self {
            worker: report.worker,
            step: report.step,
            total: report.total,
            reward: report.reward,
            loss: report.loss,
            world_loss: report.world_loss,
            groups: report.groups,
            tied_groups: report.tied_groups,
            replies: report.replies,
            cut_replies: report.cut_replies,
            unscored: report.unscored,
            seconds: report.seconds,
        }
    }
}

pub async fn report_step(
    services: Services,
    Path(batch): Path<BatchId>,
    Json(report): Json<StepReport>,
) -> JsonResult<Acknowledged> {
    if !(1..=report.total.min(MOST_STEPS)).contains(&report.step) {
        return Err(ApiError::bad_request(format!(
            "`step` counts from 1 to `total`, and to {MOST_STEPS} at most"
        )));
    }
    services
        .blocking(move |services| {
            Ok(services.leases.report(&batch, report.into()).map(|()| Acknowledged {})?)
        })
        .await
}

/// The one form that the API takes.
impl Input for Multipart {
    fn describe(operation: &mut Operation) {
        let text = |about| ObjectBuilder::new().schema_type(Type::String).description(Some(about));
        let file =
            || ObjectBuilder::new().schema_type(Type::String).content_media_type("application/octet-stream");
        let form = ObjectBuilder::new()
            .property("worker", text("The one that holds the lease."))
            .required("worker")
            .property(CONFIG_FILE, file())
            .required(CONFIG_FILE)
            .property(WEIGHTS_FILE, file())
            .required(WEIGHTS_FILE)
            .property("sha256", text("Of the weights, to check that they came whole."))
            .property("from_base", text("`true` if training did not start from the batch's `parent`."));
        operation.takes("multipart/form-data", Some(form.into()));
    }
}

pub async fn register(
    services: Services,
    Path(batch): Path<BatchId>,
    mut form: Multipart,
) -> JsonResult<Checkpoint> {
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
        Ok(services.leases.register(&batch, &worker, &adapter, has_parent)?.into())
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
        let path = services
            .store
            .folder()
            .checkpoint(&services.store.require::<model::Checkpoint>(id)?.id)
            .join(name);
        Ok(std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    Ok(services.blocking(read).await?.0)
}
