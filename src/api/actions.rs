//! Routes by which an operator acts.

use axum::extract::Path;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::Caller;
use super::bodies::{Release, Run, bodies, each};
use super::error::{ApiError, JsonResult};
use super::services::Services;
use crate::model::{self, Job};
use crate::release::Order;
use crate::schedule::DryRun;
use crate::store::StoreError;

pub async fn run(services: Services, Path(job): Path<Job>) -> JsonResult<Run> {
    Ok(Json(services.runner.run(job, false).await?.into()))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancellation {
    /// Null for whichever job or evaluation is running.
    pub job: Option<Job>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cancelled {
    /// A job's name, or `eval`. Null if nothing was running.
    pub cancelled: Option<String>,
}

pub async fn cancel(services: Services, Json(Cancellation { job }): Json<Cancellation>) -> Json<Cancelled> {
    Json(Cancelled { cancelled: services.turns.cancel(job.map(|job| job.to_string()).as_deref()) })
}

pub async fn dry_run(services: Services, Path(job): Path<Job>) -> JsonResult<DryRun> {
    services.blocking(move |services| Ok(services.stages.dry_run(job)?)).await
}

/// The steps that an order led to.
#[derive(Deserialize)]
pub struct Taken {
    pub releases: Vec<model::Release>,
}

bodies! {
    pub struct Released from Taken {
        releases: Vec<Release> = each,
    }
}

/// It waits for no job. A token signs with its own name.
pub async fn release(
    services: Services,
    Extension(caller): Extension<Caller>,
    Json(mut order): Json<Order>,
) -> JsonResult<Released> {
    order.by = caller.name.unwrap_or(order.by);
    order.check().map_err(ApiError::bad_request)?;
    let conflict = |error: anyhow::Error| ApiError::conflict(format!("{error:#}"));
    let carry_out = async move |services: &Services| {
        let servers = services.plugins.model_servers().map_err(anyhow::Error::from)?;
        let session = services.plugins.session(None)?;
        let releases =
            services.stages.releases(&servers).carry_out(&order, services.verdicts(&session)).await;
        let releases =
            releases.map_err(|error| error.downcast::<StoreError>().map_or_else(conflict, Into::into))?;
        Ok(Taken { releases }.into())
    };
    services.with_plugins(carry_out).await
}
