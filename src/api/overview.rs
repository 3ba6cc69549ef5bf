//! Routes that look over the whole loop.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;

use super::records::Answer;
use super::{ApiError, Page, Services};
use crate::status;
use crate::status::{
    Check, Checkup, EpisodeFilter, EpisodeRow, Found, FoundTasks, Status, TaskFilter, Timeline,
};

pub async fn status(services: Services) -> Answer<Status> {
    services.blocking(|services| Ok(services.status(&*services.counter.census()?)?)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Whose {
    agent: Option<String>,
}

pub async fn timeline(services: Services, Query(Whose { agent }): Query<Whose>) -> Answer<Timeline> {
    let draw = move |services: &Services| {
        Ok(status::timeline(&services.store, &*services.counter.census()?, agent.as_deref())?)
    };
    services.blocking(draw).await
}

pub async fn episodes(services: Services, Query(filter): Query<EpisodeFilter>) -> Answer<Found<EpisodeRow>> {
    let find = move |services: &Services| {
        status::find_episodes(&services.store, &*services.counter.census()?, &filter)
            .map_err(ApiError::of_request)
    };
    services.blocking(find).await
}

pub async fn tasks(services: Services, Query(filter): Query<TaskFilter>) -> Answer<FoundTasks> {
    services
        .blocking(move |services| {
            Ok(status::find_tasks(&services.store, &*services.counter.census()?, &filter)?)
        })
        .await
}

pub async fn doctor(services: Services, Json(checkup): Json<Checkup>) -> Answer<Page<Check>> {
    let examine = async move |services: &Services| {
        let Services { store, config, plugins, leases, .. } = services;
        let webhook_fault = services.webhook_fault.load_full();
        let webhook_fault = webhook_fault.as_deref().map(String::as_str);
        Ok(Page {
            items: status::doctor(store, config, plugins, leases, webhook_fault, &checkup).await?,
            next: None,
        })
    };
    services.with_plugins(examine).await
}
