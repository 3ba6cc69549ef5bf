//! Routes by which a person reads lessons, and strikes the wrong ones.

use axum::Extension;
use axum::extract::{Path, Query};
use serde::Serialize;
use utoipa::ToSchema;

use super::access::Caller;
use super::error::{ApiError, JsonResult};
use super::review::PATIENCE;
use super::services::Services;
use crate::model::{EVAL_SET, Task};
use crate::status::{self, Found, LessonFilter, LessonInFull, LessonRow};
use crate::store::{self, Store};
use crate::task;

/// A page of lessons.
#[derive(Serialize, ToSchema)]
pub struct FoundLessons(Found<LessonRow>);

pub async fn list(services: Services, Query(filter): Query<LessonFilter>) -> JsonResult<FoundLessons> {
    let find = move |services: &Services| {
        Ok(FoundLessons(status::find_lessons(&services.store, &*services.counter.census()?, &filter)?))
    };
    services.blocking(find).await
}

pub async fn one(services: Services, Path(id): Path<String>) -> JsonResult<LessonInFull> {
    services.blocking(move |services| in_full(services, services.store.require(id)?)).await
}

pub async fn strike(
    services: Services,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> JsonResult<LessonInFull> {
    change(services, id, |store, task| task::strike(store, task, caller.name)).await
}

pub async fn restore(services: Services, Path(id): Path<String>) -> JsonResult<LessonInFull> {
    change(services, id, task::restore).await
}

async fn change(
    services: Services,
    id: String,
    work: impl FnOnce(&Store, &Task) -> store::Result<()> + Send + 'static,
) -> JsonResult<LessonInFull> {
    let turn = services.turns.take_for_person("a ruling", PATIENCE).await?;
    let change = move |services: &Services| {
        let _turn = turn;
        let task: Task = services.store.require(id)?;
        if task.source.starts_with(EVAL_SET) {
            return Err(ApiError::bad_request("it is from an eval set of the config; mend it in that file"));
        }
        work(&services.store, &task)?;
        services.counter.outdate();
        in_full(services, task)
    };
    services.blocking(change).await
}

fn in_full(services: &Services, task: Task) -> Result<LessonInFull, ApiError> {
    let session = services.plugins.session(None)?;
    Ok(status::lesson(services.verdicts(&session), &services.routing, task)?)
}
