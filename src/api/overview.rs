//! Routes that look over the whole loop.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;

use super::records::Answer;
use super::{ApiError, Page, Services};
use crate::ops::search::{self, EpisodeFilter, EpisodeRow, Found, FoundTasks, TaskFilter};
use crate::ops::{self, Check, Checkup, Status, Timeline};
use crate::schedule::Runner;

pub async fn status(services: Services) -> Answer<Status> {
    services.blocking(|services| Ok(ops::status(&services.runner, &*services.counter.census()?)?)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Whose {
    agent: Option<String>,
}

pub async fn timeline(services: Services, Query(Whose { agent }): Query<Whose>) -> Answer<Timeline> {
    let draw = move |services: &Services| {
        Ok(ops::timeline(services.store(), &*services.counter.census()?, agent.as_deref())?)
    };
    services.blocking(draw).await
}

pub async fn episodes(services: Services, Query(filter): Query<EpisodeFilter>) -> Answer<Found<EpisodeRow>> {
    let find = move |services: &Services| {
        search::episodes(services.store(), &*services.counter.census()?, &filter)
            .map_err(ApiError::of_request)
    };
    services.blocking(find).await
}

pub async fn tasks(services: Services, Query(filter): Query<TaskFilter>) -> Answer<FoundTasks> {
    services
        .blocking(move |services| Ok(search::tasks(services.store(), &*services.counter.census()?, &filter)?))
        .await
}

pub async fn doctor(services: Services, Json(checkup): Json<Checkup>) -> Answer<Page<Check>> {
    let leases = services.leases.clone();
    let examine = async move |runner: &Runner| {
        Ok(Page { items: ops::doctor(runner, &leases, &checkup).await?, next: None })
    };
    services.with_plugins(examine).await
}
