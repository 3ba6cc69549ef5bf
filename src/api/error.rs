//! Errors become HTTP statuses here, and nowhere else.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::record::FeedbackError;
use crate::rollout::RolloutError;
use crate::schedule::Busy;
use crate::store::StoreError;
use crate::train::TrainError;

pub type JsonResult<T> = Result<Json<T>, ApiError>;

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    /// The cause and the fix.
    error: String,
}

pub struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn store_closed() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the store is not open; the sidecar's log says why")
    }

    /// For work that can fail only by the store's fault or by the caller's.
    pub fn of_request(error: anyhow::Error) -> Self {
        error
            .downcast::<StoreError>()
            .map_or_else(|error| Self::bad_request(format!("{error:#}")), Into::into)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorBody { error: self.message })).into_response()
    }
}

/// Gives axum's own refusals, which are plain text, the shape of ours.
pub async fn as_json(response: Response) -> Response {
    let status = response.status();
    let kind = response.headers().get(CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
    if status.is_success() || kind == b"application/json" || kind.starts_with(b"text/html") {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    let message = if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into() };
    ApiError::new(status, message).into_response()
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Missing { .. } => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            StoreError::Failing => Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
            StoreError::NotABackup(_) | StoreError::Format { .. } => {
                Self::bad_request(format!("{:#}", anyhow::Error::from(error)))
            }
            other => anyhow::Error::from(other).into(),
        }
    }
}

impl From<RolloutError> for ApiError {
    fn from(error: RolloutError) -> Self {
        match error {
            RolloutError::Conflict(message) => Self::new(StatusCode::CONFLICT, message),
            RolloutError::Unavailable(message) => Self::new(StatusCode::SERVICE_UNAVAILABLE, message),
            RolloutError::Store(error) => error.into(),
        }
    }
}

impl From<TrainError> for ApiError {
    fn from(error: TrainError) -> Self {
        match error {
            TrainError::NotYours(message) => Self::new(StatusCode::CONFLICT, message),
            TrainError::BadCheckpoint(message) => Self::bad_request(message),
            TrainError::Store(error) => error.into(),
            TrainError::Disk(_) => anyhow::Error::from(error).into(),
        }
    }
}

impl From<FeedbackError> for ApiError {
    fn from(error: FeedbackError) -> Self {
        match error {
            FeedbackError::Invalid(message) => Self::bad_request(message),
            FeedbackError::Store(error) => error.into(),
        }
    }
}

impl From<Busy> for ApiError {
    fn from(error: Busy) -> Self {
        Self::conflict(error.to_string())
    }
}
