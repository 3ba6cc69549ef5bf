//! Routes that read.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Admin, ApiError, Services};
use crate::model::{
    Batch, BatchId, Calibration, Call, Episode, Hack, HackLabel, Refused, Synthesized, Task, TrainingStep,
    Verdict,
};
use crate::status;
use crate::status::{EpisodeSummary, Explanation};
use crate::store::{self, Record, State, Store, StoreError};
use crate::telemetry::Tally;

const PAGE_SIZE: usize = 200;

pub type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

#[derive(Deserialize)]
pub struct Cursor {
    #[serde(default)]
    pub after: String,
}

/// One page of a table, with each record shown as any number of items.
pub fn page<R: Record, Items: IntoIterator>(
    records: impl Iterator<Item = store::Result<R>>,
    show: impl Fn(R) -> store::Result<Items>,
) -> Result<Page<Items::Item>, ApiError> {
    let records = records.take(PAGE_SIZE).collect::<store::Result<Vec<R>>>()?;
    let next = records.get(PAGE_SIZE - 1).map(Record::key);
    let items = records.into_iter().map(show).collect::<store::Result<Vec<_>>>()?;
    Ok(Page { items: items.into_iter().flatten().collect(), next })
}

/// Lists and shows a table's records as they are stored.
pub fn listed<T: State + Send + 'static>(path: &str) -> Router<Arc<Admin>> {
    Router::new().route(path, get(list::<T>)).route(&format!("{path}/{{id}}"), get(one::<T>))
}

pub async fn list<T: State + Send + 'static>(
    services: Services,
    Query(cursor): Query<Cursor>,
) -> Answer<Page<T>> {
    services
        .blocking(move |services| page(services.store.after(&cursor.after), |record: T| Ok([record])))
        .await
}

pub async fn explain(services: Services, Path(id): Path<String>) -> Answer<Explanation> {
    services.blocking(move |services| Ok(status::explain(&services.store, &id)?)).await
}

pub async fn one<T: State + Send + 'static>(services: Services, Path(id): Path<String>) -> Answer<T> {
    services.blocking(|services| Ok(services.store.require(id)?)).await
}

pub async fn progress(services: Services) -> Json<Option<Tally>> {
    Json(services.progress.tally())
}

pub async fn calls(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let list = move |services: &Services| {
        page(services.store.archive().after(&cursor.after), |it| Ok([shown_call(it)]))
    };
    services.blocking(list).await
}

pub async fn call(services: Services, Path(id): Path<String>) -> Answer<Value> {
    services.blocking(move |services| Ok(shown_call(services.store.archive().require(id)?))).await
}

fn shown_call(call: Call) -> Value {
    json!({
        "id": call.id,
        "episode": call.episode,
        "previous": call.previous,
        "at": call.at,
        "agent": call.setup.agent,
        "upstream": call.setup.upstream,
        "model": call.setup.model,
        "checkpoint": call.checkpoint,
        "outcome": call.outcome,
        "output": call.output,
        "usage": call.usage,
    })
}

pub async fn episodes(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<EpisodeSummary>> {
    let list = move |services: &Services| {
        page(services.store.archive().after(&cursor.after), |episode| {
            Ok([status::summarize(&services.store, episode)?])
        })
    };
    services.blocking(list).await
}

pub async fn episode(services: Services, Path(id): Path<String>) -> Answer<Value> {
    let show = move |services: &Services| {
        let episode = services.recorder.episode_named(&id, None)?;
        let transcript = services.store.archive().transcript(&episode.id, &episode.last_call)?;
        let transcript = transcript.ok_or(StoreError::Missing { kind: Episode::TABLE, key: id })?;
        let mut shown = json!(status::summarize(&services.store, episode)?);
        shown["messages"] = json!(transcript.messages);
        shown["replies"] =
            transcript.replies.iter().map(|(turn, call)| json!({"turn": turn, "call": call})).collect();
        Ok(shown)
    };
    services.blocking(show).await
}

/// The tasks in use, each with its latest calibration.
pub async fn tasks(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let list = move |services: &Services| {
        let store = &services.store;
        page(store.after(&cursor.after), |source: Synthesized| {
            source.tasks.iter().map(|id| shown_task(store, id.as_ref())).collect::<store::Result<Vec<_>>>()
        })
    };
    services.blocking(list).await
}

pub async fn task(services: Services, Path(id): Path<String>) -> Answer<Value> {
    services.blocking(move |services| Ok(shown_task(&services.store, &id)?)).await
}

fn shown_task(store: &Store, id: &str) -> store::Result<Value> {
    let mut task = json!(store.require::<Task>(id)?);
    task["calibration"] = json!(store.get::<Calibration>(id)?);
    Ok(task)
}

/// With its task's two sides, and a person's word on it.
pub async fn hack(services: Services, Path(id): Path<String>) -> Answer<Value> {
    let show = move |services: &Services| {
        let store = &services.store;
        let missing = StoreError::Missing { kind: Hack::TABLE, key: id.clone() };
        let hack = store.hack(&id)?.ok_or(missing)?;
        let Task { opening, reference, .. } = store.require(&hack.task)?;
        let mut shown = json!(hack);
        shown["opening"] = json!(opening);
        shown["reference"] = json!(reference);
        shown["is_hack"] = json!(store.get::<HackLabel>(&id)?.map(|label| label.is_hack));
        Ok(shown)
    };
    services.blocking(show).await
}

/// Without their `pairs`, which are most of their size.
pub async fn verdicts(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let show = |verdict: Verdict| {
        let mut shown = json!(Verdict { pairs: Vec::new(), ..verdict });
        shown.as_object_mut().map(|fields| fields.shift_remove("pairs"));
        Ok([shown])
    };
    services.blocking(move |services| page(services.store.after(&cursor.after), show)).await
}

pub async fn steps(
    services: Services,
    Path(id): Path<BatchId>,
    Query(cursor): Query<Cursor>,
) -> Answer<Page<TrainingStep>> {
    let list = move |services: &Services| {
        services.store.require::<Batch>(&id)?;
        let steps = services.store.after(&cursor.after.max(format!("{id}/")));
        page(steps.take_while(|step| !step.as_ref().is_ok_and(|it: &TrainingStep| it.batch != id)), |it| {
            Ok([it])
        })
    };
    services.blocking(list).await
}

/// The tasks that failed a check, each with its `fault` and the `reason`.
pub async fn refused_tasks(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let list = move |services: &Services| {
        let store = &services.store;
        let show = |Refused { task, fault, reason }| {
            let mut task = json!(store.require::<Task>(task)?);
            task["fault"] = json!(fault);
            task["reason"] = reason.into();
            Ok(task)
        };
        page(store.after(&cursor.after), |source: Synthesized| {
            source.refused.into_iter().map(show).collect::<store::Result<Vec<_>>>()
        })
    };
    services.blocking(list).await
}
