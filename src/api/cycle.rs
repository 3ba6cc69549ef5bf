//! The routes of `outrigger learn`.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::bodies::{Agenda, Queue, Run};
use super::error::{ApiError, JsonResult};
use super::paging::Page;
use super::services::Services;
use crate::model::{ClosedTarget, Job, MethodName, Target, digest};
use crate::schedule::{Cycle, DryRun};
use crate::status::{self, Check, Serving, Stall};

/// So that nothing between the two ends takes the connection for an idle one.
const WRITE_EVERY: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CycleRequest {
    /// In the place of `train.method`.
    pub method: Option<MethodName>,
}

/// The response never ends. The cycle lasts until the caller hangs up, so it cannot outlive a command that is killed.
pub async fn begin(services: Services, Json(request): Json<CycleRequest>) -> Result<Body, ApiError> {
    let Services { cycles, config, .. } = &services;
    let guard = cycles.begin(request.method.or(config.train.method)).await.ok_or_else(|| {
        let advice = "another `outrigger learn` is running on this data; wait for it, or stop it";
        ApiError::conflict(advice)
    })?;
    let state = (guard, tokio::time::interval(WRITE_EVERY));
    Ok(Body::from_stream(futures_util::stream::unfold(state, |(guard, mut ticks)| async move {
        ticks.tick().await;
        Some((Ok::<_, Infallible>("\n"), (guard, ticks)))
    })))
}

fn current(services: &Services) -> Result<Cycle, ApiError> {
    let lost = "no cycle is under way, or its connection was cut; run `outrigger learn` again";
    services.cycles.current().ok_or_else(|| ApiError::conflict(lost))
}

pub async fn run(services: Services, Path(job): Path<Job>) -> JsonResult<Run> {
    let cycle = current(&services)?;
    Ok(Json(services.runner.run_until(job, false, cycle.ended).await?.into()))
}

pub async fn agenda(services: Services) -> JsonResult<Agenda> {
    let read = |services: &Services| {
        let session = services.plugins.session(None)?;
        Ok(status::agenda(services.verdicts(&session), &services.routing, &current(services)?)?.into())
    };
    services.blocking(read).await
}

pub async fn queue(services: Services) -> JsonResult<Queue> {
    services.blocking(|services| Ok(status::queue(&services.store, &services.leases)?.into())).await
}

pub async fn next_gate(services: Services) -> JsonResult<DryRun> {
    services.blocking(|services| Ok(services.stages.dry_run_of_next_gate()?)).await
}

/// Whether a target can be trained and served.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Readiness {
    pub checks: Vec<Check>,
    pub method: MethodName,
    /// What the worker loads. Nothing, for a prompt or examples.
    pub weights: Option<String>,
    pub teacher: Option<String>,
}

pub async fn readiness(services: Services, Json(target): Json<Target>) -> JsonResult<Readiness> {
    let chosen = current(&services)?.method;
    let examine = async move |services: &Services| {
        let Services { store, config, .. } = services;
        let settings = &config.train;
        settings.read_chat_template()?;
        let servers = services.plugins.model_servers().map_err(anyhow::Error::from)?;
        let Serving { checks, is_closed } =
            status::can_serve(store, config, &servers, &target, chosen).await?;
        match is_closed {
            Some(true) => store.put(&ClosedTarget { target: target.clone() })?,
            Some(false) => store.remove::<ClosedTarget>(digest(&target))?,
            None => {}
        }
        let method = services.stages.methods()?.of(&target);
        Ok(Readiness {
            checks,
            method,
            weights: method.trains_weights().then(|| settings.weights_of(&target.model).into()),
            teacher: settings.teacher.clone().filter(|_| method == MethodName::Distill),
        })
    };
    services.with_plugins(examine).await
}

/// As in `status`, but from a new count, however large the store is.
pub async fn stalls(services: Services) -> JsonResult<Page<Stall>> {
    let diagnose = |services: &Services| {
        let census = services.counter.fresh_census()?;
        Ok(Page::whole(services.status(&census, None)?.stalls))
    };
    services.blocking(diagnose).await
}
