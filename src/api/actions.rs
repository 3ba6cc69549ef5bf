//! Routes by which an operator acts.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::{ApiError, Services};
use crate::model::{Job, Release, Run};
use crate::release::Order;
use crate::schedule::DryRun;
use crate::store::StoreError;

pub async fn run(services: Services, Path(job): Path<Job>) -> Result<Json<Run>, ApiError> {
    Ok(Json(services.runner.run(job, false).await?))
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cancellation {
    /// None for whichever job or evaluation is running.
    pub job: Option<Job>,
}

#[derive(Serialize, Deserialize)]
pub struct Cancelled {
    /// A job's name, or `eval`. None if nothing was running.
    pub cancelled: Option<String>,
}

pub async fn cancel(services: Services, Json(Cancellation { job }): Json<Cancellation>) -> Json<Cancelled> {
    Json(Cancelled { cancelled: services.turns.cancel(job.map(|job| job.to_string()).as_deref()) })
}

pub async fn dry_run(services: Services, Path(job): Path<Job>) -> Result<Json<DryRun>, ApiError> {
    services.blocking(move |services| Ok(services.stages.dry_run(job)?)).await
}

#[derive(Serialize, Deserialize)]
pub struct Taken {
    pub releases: Vec<Release>,
}

/// It waits for no job. A token signs with its own name.
pub async fn release(
    services: Services,
    Extension(caller): Extension<Caller>,
    Json(mut order): Json<Order>,
) -> Result<Json<Taken>, ApiError> {
    order.by = caller.name.unwrap_or(order.by);
    order.check().map_err(ApiError::bad_request)?;
    let conflict = |error: anyhow::Error| ApiError::new(StatusCode::CONFLICT, format!("{error:#}"));
    let carry_out = async move |services: &Services| {
        let servers = services.plugins.model_servers().map_err(anyhow::Error::from)?;
        let session = services.plugins.session(None)?;
        let releases =
            services.stages.releases(&servers).carry_out(&order, services.verdicts(&session)).await;
        Ok(Taken {
            releases: releases
                .map_err(|error| error.downcast::<StoreError>().map_or_else(conflict, Into::into))?,
        })
    };
    services.with_plugins(carry_out).await
}
