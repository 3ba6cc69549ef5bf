//! Routes by which a person reads failure modes and promotions, labels episodes and rules on rubrics.

use axum::extract::{Path, Query};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::records::{Answer, Cursor, page};
use super::{ApiError, Page, Services};
use crate::model::{Criterion, FailureMode, Label, Rubric, RubricState};
use crate::ops::{self, Promotion, Review, SideBySide};
use crate::store::{self, Store};

const MOST_CRITERIA: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Labelling {
    pub episode: String,
    pub agent: Option<String>,
    /// Null takes the label away, so it must be given.
    #[serde(deserialize_with = "Option::deserialize")]
    pub failed: Option<bool>,
}

pub async fn label(
    services: Services,
    Json(Labelling { episode, agent, failed }): Json<Labelling>,
) -> Answer<Value> {
    let label = move |services: &Services| {
        let (store, episode) =
            (services.store(), services.recorder.episode_named(&episode, agent.as_deref())?.id);
        match failed {
            Some(failed) => store.put(&Label { episode: episode.clone(), failed, at: chrono::Utc::now() })?,
            None => store.remove::<Label>(&episode)?,
        }
        store.flush()?;
        services.counter.outdate();
        Ok(json!({"episode": episode, "failed": failed}))
    };
    services.blocking(label).await
}

pub async fn doubts(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Review>> {
    services
        .blocking(move |services| {
            page(services.store().after(&cursor.after), |mined| ops::review(services.store(), mined))
        })
        .await
}

/// Those that some episode has failed in.
pub async fn modes(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let list = move |services: &Services| {
        let rubrics = Vec::from_iter(services.store().rubrics_in_use()?.into_values().flatten());
        page(services.store().after(&cursor.after), |mode: FailureMode| {
            Ok((mode.extent.episodes > 0).then(|| shown_mode(&mode, &rubrics)))
        })
    };
    services.blocking(list).await
}

pub async fn mode(services: Services, Path(id): Path<String>) -> Answer<Value> {
    let show = move |services: &Services| {
        let (store, mode) = (services.store(), services.store().require(id)?);
        let mut shown = shown_mode(&mode, &Vec::from_iter(store.rubrics_in_use()?.into_values().flatten()));
        shown["excerpts"] = json!(ops::examples(store, &mode)?);
        Ok(shown)
    };
    services.blocking(show).await
}

/// With its rubric in use, and without its embedding.
fn shown_mode(mode: &FailureMode, in_use: &[Rubric]) -> Value {
    let mut shown = json!(mode);
    shown["rubric"] = json!(in_use.iter().find(|it| it.mode == mode.id).map(|it| &it.id));
    let inner = ["centre", "founders", "founder_key", "drafted_from"];
    shown.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| !inner.contains(&key.as_str())));
    shown
}

pub async fn promotion(
    services: Services,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Answer<Promotion> {
    let show = move |services: &Services| {
        Ok(ops::promotion(&services.runner, services.store().require(id)?, caller.name)?)
    };
    services.blocking(show).await
}

pub async fn side_by_side(
    services: Services,
    Path((id, task)): Path<(String, String)>,
) -> Answer<SideBySide> {
    let show = move |services: &Services| {
        Ok(ops::side_by_side(
            &services.runner,
            &services.store().require(id)?,
            services.store().require(task)?,
        )?)
    };
    services.blocking(show).await
}

pub async fn approve(services: Services, Path(id): Path<String>) -> Answer<Rubric> {
    change(services, id, |store, rubric| ops::decide(store, rubric, RubricState::Approved)).await
}

pub async fn retire(services: Services, Path(id): Path<String>) -> Answer<Rubric> {
    change(services, id, |store, rubric| ops::decide(store, rubric, RubricState::Retired)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    criteria: Vec<Criterion>,
}

pub async fn edit(
    services: Services,
    Path(id): Path<String>,
    Json(Edit { criteria }): Json<Edit>,
) -> Answer<Rubric> {
    if !(1..=MOST_CRITERIA).contains(&criteria.len()) {
        return Err(ApiError::bad_request(format!(
            "give 1 to {MOST_CRITERIA} criteria, or retire the rubric"
        )));
    }
    for (number, criterion) in (1..).zip(&criteria) {
        criterion.check().map_err(|error| {
            ApiError::bad_request(format!("criterion {number} has a bad pattern: {error}"))
        })?;
    }
    change(services, id, |store, rubric| ops::edit(store, &rubric, criteria)).await
}

async fn change(
    services: Services,
    id: String,
    work: impl FnOnce(&Store, Rubric) -> store::Result<Rubric> + Send + 'static,
) -> Answer<Rubric> {
    let turn = services.runner.take_turn().await;
    let change = move |services: &Services| {
        let _turn = turn;
        Ok(work(services.store(), services.store().require(id)?)?)
    };
    services.blocking(change).await
}
