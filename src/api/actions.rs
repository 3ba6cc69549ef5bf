//! Routes by which an operator acts.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{ApiError, Services};
use crate::model::{CheckpointId, Job, Run};
use crate::ops::{self, DryRun};
use crate::release;

pub async fn run(services: Services, Path(job): Path<Job>) -> Result<Json<Run>, ApiError> {
    Ok(Json(services.runner.run(job, false).await?))
}

pub async fn dry_run(services: Services, Path(job): Path<Job>) -> Result<Json<DryRun>, ApiError> {
    services.blocking(move |services| Ok(ops::dry_run(&services.runner, job)?)).await
}

#[derive(Deserialize)]
pub struct Rollback {
    checkpoint: CheckpointId,
}

#[derive(Serialize, Deserialize)]
pub struct RolledBack {
    /// None for the base model.
    pub live: Option<CheckpointId>,
}

/// It names the checkpoint, so that a repeated request cannot go back twice.
pub async fn rollback(
    services: Services,
    Json(Rollback { checkpoint }): Json<Rollback>,
) -> Result<Json<RolledBack>, ApiError> {
    let roll_back = move |services: &Services| {
        let routing = &services.runner.routing;
        if !routing.current().values().any(|live| *live == checkpoint) {
            return Err(ApiError::new(
                StatusCode::CONFLICT,
                format!("{checkpoint} is not live; `outrigger status` shows what is"),
            ));
        }
        Ok(RolledBack {
            live: release::roll_back(services.store(), routing, services.store().require(checkpoint)?)?,
        })
    };
    services.blocking(roll_back).await
}
