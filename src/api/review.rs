//! Routes by which a person reads failure modes and promotions, labels episodes and rules on rubrics.

use std::sync::Mutex;
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::records::{Answer, Cursor, page};
use super::{ApiError, Page, Services};
use crate::model::{Criterion, FailureMode, Label, Rubric, RubricState, Time};
use crate::release::{Promotion, SideBySide};
use crate::status::Review;
use crate::store::Store;
use crate::sync::lock;
use crate::{release, rubric, status};

const MOST_CRITERIA: usize = 32;
/// How long a ruling waits for work that does not give way.
const PATIENCE: Duration = Duration::from_secs(10);

/// Held from the check of a label until it is written.
pub(super) static LABELLING: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Labelling {
    pub episode: String,
    pub agent: Option<String>,
    /// Null takes the label away, so it must be given.
    #[serde(deserialize_with = "Option::deserialize")]
    pub failed: Option<bool>,
    /// The label that its sender saw, with null for none. If it is given, no other is replaced.
    #[serde(default, deserialize_with = "given")]
    pub was: Option<Option<bool>>,
}

fn given<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Option<bool>>, D::Error> {
    Option::deserialize(input).map(Some)
}

pub async fn label(
    services: Services,
    Json(Labelling { episode, agent, failed, was }): Json<Labelling>,
) -> Answer<Value> {
    let label = move |services: &Services| {
        let store = &services.store;
        let episode = services.recorder.episode_named(&episode, agent.as_deref())?.id;
        let _labelling = lock(&LABELLING);
        let stored = store.get::<Label>(&episode)?.map(|label| label.failed);
        if was.is_some_and(|was| was != stored) && failed != stored {
            let state = stored.map_or("has lost its label", |it| {
                if it { "is labelled failed" } else { "is labelled good" }
            });
            return Err(ApiError::conflict(format!(
                "nothing was changed, since {episode} {state} by now; open it again to change that"
            )));
        }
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
            page(services.store.after(&cursor.after), |mined| status::review(&services.store, mined))
        })
        .await
}

/// Those that some episode has failed in.
pub async fn modes(services: Services, Query(cursor): Query<Cursor>) -> Answer<Page<Value>> {
    let list = move |services: &Services| {
        let rubrics = Vec::from_iter(services.store.rubrics_in_use()?.into_values().flatten());
        page(services.store.after(&cursor.after), |mode: FailureMode| {
            Ok((mode.extent.episodes > 0).then(|| shown_mode(&mode, &rubrics)))
        })
    };
    services.blocking(list).await
}

pub async fn mode(services: Services, Path(id): Path<String>) -> Answer<Value> {
    let show = move |services: &Services| {
        let store = &services.store;
        let mode = services.store.require(id)?;
        let mut shown = shown_mode(&mode, &Vec::from_iter(store.rubrics_in_use()?.into_values().flatten()));
        shown["excerpts"] = json!(rubric::excerpts(store, &mode)?);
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
        let session = services.plugins.session(None)?;
        Ok(release::promotion(
            services.verdicts(&session),
            &services.routing,
            services.store.require(id)?,
            caller.name,
        )?)
    };
    services.blocking(show).await
}

pub async fn side_by_side(
    services: Services,
    Path((id, task)): Path<(String, String)>,
) -> Answer<SideBySide> {
    let show = move |services: &Services| {
        Ok(release::side_by_side(
            &services.store,
            &services.config,
            &services.environment,
            &services.store.require(id)?,
            services.store.require(task)?,
        )?)
    };
    services.blocking(show).await
}

/// What a person had before them. With it, a ruling is refused if another has come since.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seen {
    /// The latest `decided_at` of the mode's versions, or any time before the first if there was none.
    pub decided_at: Option<Time>,
}

pub async fn approve(services: Services, Path(id): Path<String>, Query(seen): Query<Seen>) -> Answer<Rubric> {
    change(services, id, seen, |store, rubric| Ok(rubric::decide(store, rubric, RubricState::Approved)?))
        .await
}

pub async fn retire(services: Services, Path(id): Path<String>, Query(seen): Query<Seen>) -> Answer<Rubric> {
    change(services, id, seen, |store, rubric| Ok(rubric::decide(store, rubric, RubricState::Retired)?)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    criteria: Vec<Criterion>,
}

pub async fn edit(
    services: Services,
    Path(id): Path<String>,
    Query(seen): Query<Seen>,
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
    let edit = move |store: &Store, rubric| match rubric::fault_in(store, &rubric, &criteria)? {
        Some(fault) => Err(ApiError::bad_request(fault)),
        None => Ok(rubric::edit(store, &rubric, criteria)?),
    };
    change(services, id, seen, edit).await
}

async fn change(
    services: Services,
    id: String,
    seen: Seen,
    work: impl FnOnce(&Store, Rubric) -> Result<Rubric, ApiError> + Send + 'static,
) -> Answer<Rubric> {
    let turn = services.turns.take_for_person("a ruling", PATIENCE).await?;
    let change = move |services: &Services| {
        let _turn = turn;
        let store = &services.store;
        let rubric = store.require(id)?;
        let is_unseen = |last: &Rubric| seen.decided_at.is_some() && last.decided_at > seen.decided_at;
        if let Some(Rubric { id, version, state, .. }) =
            rubric::last_decided(store, &rubric)?.filter(is_unseen)
        {
            let verb = if state == RubricState::Retired { "retired" } else { "approved" };
            return Err(ApiError::conflict(format!(
                "nothing was changed, since version {version} has been {verb} meanwhile; read {id}, and rule on it there"
            )));
        }
        work(store, rubric)
    };
    services.blocking(change).await
}
