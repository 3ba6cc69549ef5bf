//! Routes that manage, try and replay plugins. A component travels as the request's body.

use axum::extract::{Path, Query};
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;

use super::bodies::{AddedPlugin, Plugin, PluginLog, ReplayedRun, each};
use super::error::{ApiError, JsonResult};
use super::paging::Page;
use super::services::Services;
use crate::mine::{self, Tried};
use crate::model::Run;

const MOST_TRIED: usize = 10_000;

pub async fn list(services: Services) -> JsonResult<Page<Plugin>> {
    services.blocking(|services| Ok(Page::whole(each(services.plugins.list()?)))).await
}

pub async fn add(services: Services, Path(name): Path<String>, component: Bytes) -> JsonResult<AddedPlugin> {
    services
        .blocking(move |services| {
            services.plugins.add(&name, &component).map(Into::into).map_err(ApiError::of_request)
        })
        .await
}

pub async fn remove(services: Services, Path(name): Path<String>) -> JsonResult<AddedPlugin> {
    services
        .blocking(move |services| {
            services.plugins.remove(&name).map(Into::into).map_err(ApiError::of_request)
        })
        .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct TestQuery {
    /// How many of the latest, up to 10,000.
    episodes: usize,
}

pub async fn test(
    services: Services,
    Path(name): Path<String>,
    Query(TestQuery { episodes }): Query<TestQuery>,
    component: Bytes,
) -> JsonResult<Page<Tried>> {
    if episodes > MOST_TRIED {
        return Err(ApiError::bad_request(format!("try it on at most {MOST_TRIED} episodes")));
    }
    let work = async move |services: &Services| {
        mine::test_miner(&services.store, &services.config, &services.plugins, &name, &component, episodes)
            .await
            .map(Page::whole)
            .map_err(ApiError::of_request)
    };
    services.with_plugins(work).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct ReplayQuery {
    /// The plugin that the body is another build of.
    plugin: Option<String>,
}

pub async fn replay(
    services: Services,
    Path(run): Path<String>,
    Query(query): Query<ReplayQuery>,
    component: Bytes,
) -> JsonResult<ReplayedRun> {
    let work = async move |services: &Services| {
        let build = query.plugin.as_deref().map(|name| (name, &component[..]));
        services
            .plugins
            .replay(&finished(services, &run)?.id, build)
            .await
            .map(Into::into)
            .map_err(ApiError::of_request)
    };
    services.with_plugins(work).await
}

pub async fn log(services: Services, Path(run): Path<String>) -> JsonResult<Page<PluginLog>> {
    let read = move |services: &Services| {
        services
            .plugins
            .logs(&finished(services, &run)?.id)
            .map(each)
            .map(Page::whole)
            .map_err(ApiError::of_request)
    };
    services.blocking(read).await
}

fn finished(services: &Services, id: &str) -> Result<Run, ApiError> {
    let run = Some(services.store.require::<Run>(id)?).filter(|run| run.finished_at.is_some());
    run.ok_or_else(|| {
        ApiError::bad_request(format!("{id} did not finish, or has not yet, so its journal is not whole"))
    })
}
