//! Routes that read.

use axum::Json;
use axum::extract::{Path, Query};
use serde::Serialize;
use utoipa::ToSchema;

use super::bodies::{self, CalibratedTask, HackWithTask, RefusedTask, bodies};
use super::error::JsonResult;
use super::paging::{Page, PageQuery, page};
use super::services::Services;
use crate::model::{
    Batch, BatchId, Calibration, Call, Episode, Hack, HackLabel, Refused, Synthesized, Task, TrainingStep,
};
use crate::store::{self, Record, State, Store, StoreError};
use crate::{status, telemetry};

/// Lists the records `R` as the bodies `B`.
pub async fn list<R: State, B: From<R> + Send + 'static>(
    services: Services,
    Query(query): Query<PageQuery>,
) -> JsonResult<Page<B>> {
    services
        .blocking(move |services| page(services.store.after(&query.after), |record: R| Ok([record.into()])))
        .await
}

pub async fn explain(services: Services, Path(id): Path<String>) -> JsonResult<bodies::Explanation> {
    services.blocking(move |services| Ok(status::explain(&services.store, &id)?.into())).await
}

pub async fn one<R: State, B: From<R> + Send + 'static>(
    services: Services,
    Path(id): Path<String>,
) -> JsonResult<B> {
    services.blocking(|services| Ok(services.store.require::<R>(id)?.into())).await
}

bodies! {
    pub struct Tally from telemetry::Tally {
        done: u64,
        total: u64,
    }
}

/// Null while nothing is being counted.
#[derive(Serialize, ToSchema)]
pub struct Progress(Option<Tally>);

pub async fn progress(services: Services) -> Json<Progress> {
    Json(Progress(services.progress.tally().map(Tally::from)))
}

pub async fn calls(services: Services, Query(query): Query<PageQuery>) -> JsonResult<Page<bodies::Call>> {
    let list = move |services: &Services| {
        page(services.store.archive().after(&query.after), |call: Call| Ok([call.into()]))
    };
    services.blocking(list).await
}

pub async fn call(services: Services, Path(id): Path<String>) -> JsonResult<bodies::Call> {
    services.blocking(move |services| Ok(services.store.archive().require::<Call>(id)?.into())).await
}

pub async fn episodes(
    services: Services,
    Query(query): Query<PageQuery>,
) -> JsonResult<Page<bodies::EpisodeSummary>> {
    let list = move |services: &Services| {
        page(services.store.archive().after(&query.after), |episode| {
            Ok([status::summarize(&services.store, episode)?.into()])
        })
    };
    services.blocking(list).await
}

pub async fn episode(services: Services, Path(id): Path<String>) -> JsonResult<bodies::Episode> {
    let show = move |services: &Services| {
        let episode = services.recorder.episode_named(&id, None)?;
        let transcript = services.store.archive().transcript(&episode.id, &episode.last_call)?;
        let transcript = transcript.ok_or(StoreError::Missing { kind: Episode::TABLE, key: id })?;
        let modes = status::shown_modes(&services.store, &episode.id)?;
        Ok(bodies::Episode::new(status::summarize(&services.store, episode)?, transcript, modes))
    };
    services.blocking(show).await
}

pub async fn tasks(services: Services, Query(query): Query<PageQuery>) -> JsonResult<Page<CalibratedTask>> {
    let list = move |services: &Services| {
        let store = &services.store;
        page(store.after(&query.after), |source: Synthesized| {
            source
                .tasks
                .iter()
                .map(|id| calibrated_task(store, id.as_ref()))
                .collect::<store::Result<Vec<_>>>()
        })
    };
    services.blocking(list).await
}

pub async fn task(services: Services, Path(id): Path<String>) -> JsonResult<CalibratedTask> {
    services.blocking(move |services| Ok(calibrated_task(&services.store, &id)?)).await
}

fn calibrated_task(store: &Store, id: &str) -> store::Result<CalibratedTask> {
    Ok(CalibratedTask {
        task: store.require::<Task>(id)?.into(),
        calibration: store.get::<Calibration>(id)?.map(Into::into),
    })
}

pub async fn hack(services: Services, Path(id): Path<String>) -> JsonResult<HackWithTask> {
    let show = move |services: &Services| {
        let store = &services.store;
        let missing = StoreError::Missing { kind: Hack::TABLE, key: id.clone() };
        let hack = store.hack(&id)?.ok_or(missing)?;
        let Task { opening, reference, .. } = store.require(&hack.task)?;
        let is_hack = store.get::<HackLabel>(&id)?.map(|label| label.is_hack);
        Ok(HackWithTask { hack: hack.into(), opening, reference, is_hack })
    };
    services.blocking(show).await
}

pub async fn steps(
    services: Services,
    Path(id): Path<BatchId>,
    Query(query): Query<PageQuery>,
) -> JsonResult<Page<bodies::TrainingStep>> {
    let list = move |services: &Services| {
        services.store.require::<Batch>(&id)?;
        let steps = services.store.after(&query.after.max(format!("{id}/")));
        page(steps.take_while(|step| !step.as_ref().is_ok_and(|it: &TrainingStep| it.batch != id)), |it| {
            Ok([it.into()])
        })
    };
    services.blocking(list).await
}

pub async fn refused_tasks(
    services: Services,
    Query(query): Query<PageQuery>,
) -> JsonResult<Page<RefusedTask>> {
    let list = move |services: &Services| {
        let store = &services.store;
        let show = |Refused { task, fault, reason }| {
            Ok(RefusedTask { task: store.require::<Task>(task)?.into(), fault, reason })
        };
        page(store.after(&query.after), |source: Synthesized| {
            source.refused.into_iter().map(show).collect::<store::Result<Vec<_>>>()
        })
    };
    services.blocking(list).await
}
