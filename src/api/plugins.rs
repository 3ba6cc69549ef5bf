//! Routes that manage, try and replay plugins. A component travels as the request's body.

use axum::extract::{Path, Query};
use bytes::Bytes;
use serde::Deserialize;

use super::records::Answer;
use super::{ApiError, Page, Services};
use crate::mine;
use crate::mine::Tried;
use crate::model::{Added, Run};
use crate::plugin::{Listed, Logged, Replayed};

const MOST_TRIED: usize = 10_000;

fn whole<T>(items: Vec<T>) -> Page<T> {
    Page { items, next: None }
}

pub async fn list(services: Services) -> Answer<Page<Listed>> {
    services.blocking(|services| Ok(whole(services.plugins.list()?))).await
}

pub async fn add(services: Services, Path(name): Path<String>, component: Bytes) -> Answer<Added> {
    services
        .blocking(move |services| services.plugins.add(&name, &component).map_err(ApiError::of_request))
        .await
}

pub async fn remove(services: Services, Path(name): Path<String>) -> Answer<Added> {
    services.blocking(move |services| services.plugins.remove(&name).map_err(ApiError::of_request)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestQuery {
    episodes: usize,
}

pub async fn test(
    services: Services,
    Path(name): Path<String>,
    Query(TestQuery { episodes }): Query<TestQuery>,
    component: Bytes,
) -> Answer<Page<Tried>> {
    if episodes > MOST_TRIED {
        return Err(ApiError::bad_request(format!("try it on at most {MOST_TRIED} episodes")));
    }
    let work = async move |services: &Services| {
        mine::test_miner(&services.store, &services.config, &services.plugins, &name, &component, episodes)
            .await
            .map(whole)
            .map_err(ApiError::of_request)
    };
    services.with_plugins(work).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    plugin: Option<String>,
}

pub async fn replay(
    services: Services,
    Path(run): Path<String>,
    Query(query): Query<Replay>,
    component: Bytes,
) -> Answer<Replayed> {
    let work = async move |services: &Services| {
        let build = query.plugin.as_deref().map(|name| (name, &component[..]));
        services.plugins.replay(&finished(services, &run)?.id, build).await.map_err(ApiError::of_request)
    };
    services.with_plugins(work).await
}

pub async fn log(services: Services, Path(run): Path<String>) -> Answer<Page<Logged>> {
    let read = move |services: &Services| {
        services.plugins.logs(&finished(services, &run)?.id).map(whole).map_err(ApiError::of_request)
    };
    services.blocking(read).await
}

fn finished(services: &Services, id: &str) -> Result<Run, ApiError> {
    let run = Some(services.store.require::<Run>(id)?).filter(|run| run.finished_at.is_some());
    run.ok_or_else(|| {
        ApiError::bad_request(format!("{id} did not finish, or has not yet, so its journal is not whole"))
    })
}
