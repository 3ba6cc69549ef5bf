//! Routes that read.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Admin, ApiError, Services};
use crate::model::{Calibration, Episode, Synthesized, Task};
use crate::ops::{self, EpisodeSummary, Status};
use crate::store::{self, Record, Store};
use crate::telemetry::Tally;

const PAGE_SIZE: usize = 200;

type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

#[derive(Deserialize)]
pub struct Cursor {
    #[serde(default)]
    after: String,
}

/// One page of a table, with each record shown as any number of items.
fn page<R: Record, Items: IntoIterator>(
    store: &Store,
    cursor: &Cursor,
    show: impl Fn(R) -> store::Result<Items>,
) -> Result<Page<Items::Item>, ApiError> {
    let records = store.after(&cursor.after).take(PAGE_SIZE).collect::<store::Result<Vec<R>>>()?;
    let next = records.get(PAGE_SIZE - 1).map(Record::key);
    let items = records.into_iter().map(show).collect::<store::Result<Vec<_>>>()?;
    Ok(Page { items: items.into_iter().flatten().collect(), next })
}

/// Lists and shows a table's records as they are stored.
pub fn routes<T: Record + Send + 'static>() -> Router<Arc<Admin>> {
    let list = async |services: Services, Query(cursor)| {
        services.blocking(move |services| page(services.store(), &cursor, |record: T| Ok([record]))).await
    };
    Router::new().route("/", get(list)).route("/{id}", get(one::<T>))
}

pub async fn one<T: Record + Send + 'static>(services: Services, Path(id): Path<String>) -> Answer<T> {
    services.blocking(|services| Ok(services.store().require(id)?)).await
}

pub async fn status(services: Services) -> Answer<Status> {
    services.blocking(|services| Ok(ops::status(&services.runner)?)).await
}

pub async fn progress(services: Services) -> Json<Option<Tally>> {
    Json(services.runner.progress.tally())
}

pub async fn call(services: Services, Path(id): Path<String>) -> Answer<Value> {
    let show = move |services: &Services| {
        let call = services.store().call(&id)?;
        Ok(json!({
            "id": call.id,
            "episode": call.episode,
            "at": call.at,
            "model": call.setup.model,
            "checkpoint": call.checkpoint,
            "outcome": call.outcome,
            "output": call.output,
            "usage": call.usage,
        }))
    };
    services.blocking(show).await
}

pub async fn episodes(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<EpisodeSummary>> {
    let list = move |services: &Services| {
        page(services.store(), &cursor, |episode| Ok([ops::summarize(services.store(), episode)?]))
    };
    services.blocking(list).await
}

pub async fn episode(services: Services, Path(id): Path<String>) -> Answer<Value> {
    let show = move |services: &Services| {
        let episode: Episode = services.store().require(id)?;
        let transcript = services.store().transcript(&episode.id, episode.calls)?;
        let mut shown = json!(ops::summarize(services.store(), episode)?);
        shown["messages"] = json!(transcript.messages);
        shown["replies"] = transcript.replies.iter().map(|(turn, _)| *turn).collect();
        Ok(shown)
    };
    services.blocking(show).await
}

/// The tasks in use, each with its latest calibration.
pub async fn tasks(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let list = move |services: &Services| {
        let store = services.store();
        let show = |id| {
            let mut task = json!(store.require::<Task>(&id)?);
            task["calibration"] = json!(store.get::<Calibration>(&id)?);
            Ok(task)
        };
        page(store, &cursor, |source: Synthesized| {
            source.tasks.into_iter().map(show).collect::<store::Result<Vec<_>>>()
        })
    };
    services.blocking(list).await
}
