//! Routes that look over the whole loop.

use axum::Json;
use axum::extract::Query;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::bodies::{Status, Timeline};
use super::error::{ApiError, JsonResult};
use super::paging::Page;
use super::services::Services;
use crate::status::{
    self, Check, Checkup, EpisodeFilter, EpisodeRow, EpisodeState, Found, FoundTasks, TaskFilter, UsageReport,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct AgentQuery {
    /// Only this agent's.
    agent: Option<String>,
}

pub async fn status(
    services: Services,
    Query(AgentQuery { agent }): Query<AgentQuery>,
) -> JsonResult<Status> {
    services
        .blocking(move |services| Ok(services.status(&*services.counter.census()?, agent.as_deref())?.into()))
        .await
}

#[derive(Serialize, ToSchema)]
pub struct Agent {
    name: String,
}

pub async fn agents(services: Services) -> JsonResult<Page<Agent>> {
    let list = |services: &Services| {
        let census = services.counter.census()?;
        Ok(Page::whole(census.all_agents().into_iter().map(|name| Agent { name: name.into() }).collect()))
    };
    services.blocking(list).await
}

pub async fn usage(
    services: Services,
    Query(AgentQuery { agent }): Query<AgentQuery>,
) -> JsonResult<UsageReport> {
    services.blocking(move |services| Ok(services.counter.usage()?.of(agent.as_deref()))).await
}

pub async fn timeline(
    services: Services,
    Query(AgentQuery { agent }): Query<AgentQuery>,
) -> JsonResult<Timeline> {
    let draw = move |services: &Services| {
        Ok(status::timeline(&services.store, &*services.counter.census()?, agent.as_deref())?.into())
    };
    services.blocking(draw).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct EpisodeQuery {
    /// In any case: in a message, a tool call, an id or a user's name.
    text: Option<String>,
    #[param(inline)]
    state: Option<EpisodeState>,
    agent: Option<String>,
    /// Only the training episodes that show this failure mode.
    mode: Option<String>,
    /// The `next` of the page before.
    #[serde(default)]
    after: String,
}

/// A page of episodes.
// A generic type has a name and a whole schema only where it is a field.
#[derive(Serialize, ToSchema)]
pub struct FoundEpisodes(Found<EpisodeRow>);

pub async fn episodes(services: Services, Query(query): Query<EpisodeQuery>) -> JsonResult<FoundEpisodes> {
    let EpisodeQuery { text, state, agent, mode, after } = query;
    let filter = EpisodeFilter { text, state, agent, mode, after };
    let find = move |services: &Services| {
        status::find_episodes(&services.store, &*services.counter.census()?, &filter)
            .map(FoundEpisodes)
            .map_err(ApiError::of_request)
    };
    services.blocking(find).await
}

pub async fn tasks(services: Services, Query(filter): Query<TaskFilter>) -> JsonResult<FoundTasks> {
    services
        .blocking(move |services| {
            Ok(status::find_tasks(&services.store, &*services.counter.census()?, &filter)?)
        })
        .await
}

pub async fn doctor(services: Services, Json(checkup): Json<Checkup>) -> JsonResult<Page<Check>> {
    let examine = async move |services: &Services| {
        let Services { store, config, plugins, leases, .. } = services;
        let webhook_fault = services.webhook_fault.load_full();
        let webhook_fault = webhook_fault.as_deref().map(String::as_str);
        Ok(Page::whole(status::doctor(store, config, plugins, leases, webhook_fault, &checkup).await?))
    };
    services.with_plugins(examine).await
}
