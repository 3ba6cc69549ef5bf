//! Routes by which a person reads failure modes and promotions, labels episodes and rules on rubrics.

use std::sync::Mutex;
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::bodies::{self, ModeWithExcerpts, Promotion, SideBySide};
use super::error::{ApiError, JsonResult};
use super::paging::{Page, PageQuery, page};
use super::services::Services;
use crate::model::{Criterion, EpisodeId, FailureMode, Label, Rubric, RubricState, Time};
use crate::status::{self, Review};
use crate::store::Store;
use crate::sync::lock;
use crate::{release, rubric};

const MOST_CRITERIA: usize = 32;
/// How long a ruling waits for work that does not give way.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// Held from the check of a label until it is written.
pub(super) static LABELLING: Mutex<()> = Mutex::new(());

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelRequest {
    pub episode: String,
    pub agent: Option<String>,
    /// Null takes the label away, so it must be given.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required = true)]
    pub failed: Option<bool>,
    /// The label that its sender saw, with null for none. If it is given, no other is replaced.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<bool>)]
    pub was: Option<Option<bool>>,
}

fn given<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Option<bool>>, D::Error> {
    Option::deserialize(input).map(Some)
}

#[derive(Serialize, ToSchema)]
pub struct Labelled {
    episode: EpisodeId,
    failed: Option<bool>,
}

pub async fn label(
    services: Services,
    Json(LabelRequest { episode, agent, failed, was }): Json<LabelRequest>,
) -> JsonResult<Labelled> {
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
        Ok(Labelled { episode, failed })
    };
    services.blocking(label).await
}

pub async fn doubts(services: Services, Query(query): Query<PageQuery>) -> JsonResult<Page<Review>> {
    services
        .blocking(move |services| {
            page(services.store.after(&query.after), |mined| status::review(&services.store, mined))
        })
        .await
}

pub async fn modes(
    services: Services,
    Query(query): Query<PageQuery>,
) -> JsonResult<Page<bodies::FailureMode>> {
    let list = move |services: &Services| {
        let rubrics = Vec::from_iter(services.store.rubrics_in_use()?.into_values().flatten());
        page(services.store.after(&query.after), |mode: FailureMode| {
            Ok((mode.extent.episodes > 0).then(|| bodies::FailureMode::new(mode, &rubrics)))
        })
    };
    services.blocking(list).await
}

pub async fn mode(services: Services, Path(id): Path<String>) -> JsonResult<ModeWithExcerpts> {
    let show = move |services: &Services| {
        let store = &services.store;
        let mode = store.require(id)?;
        let rubrics = Vec::from_iter(store.rubrics_in_use()?.into_values().flatten());
        let excerpts = rubric::excerpts(store, &mode)?;
        Ok(ModeWithExcerpts { mode: bodies::FailureMode::new(mode, &rubrics), excerpts })
    };
    services.blocking(show).await
}

pub async fn promotion(
    services: Services,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> JsonResult<Promotion> {
    let show = move |services: &Services| {
        let session = services.plugins.session(None)?;
        Ok(release::promotion(
            services.verdicts(&session),
            &services.routing,
            services.store.require(id)?,
            caller.name,
        )?
        .into())
    };
    services.blocking(show).await
}

pub async fn side_by_side(
    services: Services,
    Path((id, task)): Path<(String, String)>,
) -> JsonResult<SideBySide> {
    let show = move |services: &Services| {
        Ok(release::side_by_side(
            &services.store,
            &services.config,
            &services.environment,
            &services.store.require(id)?,
            services.store.require(task)?,
        )?
        .into())
    };
    services.blocking(show).await
}

/// What a person had before them. With it, a ruling is refused if another has come since.
#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct RulingQuery {
    /// The latest `decided_at` of the mode's versions, or any time before the first if there was none.
    #[param(value_type = Option<String>, format = DateTime)]
    pub decided_at: Option<Time>,
}

pub async fn approve(
    services: Services,
    Path(id): Path<String>,
    Query(seen): Query<RulingQuery>,
) -> JsonResult<bodies::Rubric> {
    change(services, id, seen, |store, rubric| Ok(rubric::decide(store, rubric, RubricState::Approved)?))
        .await
}

pub async fn retire(
    services: Services,
    Path(id): Path<String>,
    Query(seen): Query<RulingQuery>,
) -> JsonResult<bodies::Rubric> {
    change(services, id, seen, |store, rubric| Ok(rubric::decide(store, rubric, RubricState::Retired)?)).await
}

pub async fn undo(
    services: Services,
    Path(id): Path<String>,
    Query(seen): Query<RulingQuery>,
) -> JsonResult<bodies::Rubric> {
    let none = || ApiError::conflict("nothing was changed, since it has no decision that can be taken back");
    change(services, id, seen, move |store, rubric| rubric::undo(store, rubric)?.ok_or_else(none)).await
}

pub async fn dry_run(services: Services, Path(id): Path<String>) -> JsonResult<rubric::DecisionForecast> {
    let forecast = move |services: &Services| {
        let census = services.counter.census()?;
        let in_use = Vec::from_iter(census.tasks.iter().filter_map(|card| card.rubric.as_ref()));
        Ok(rubric::forecast(&services.store, &services.store.require(id)?, &in_use)?)
    };
    services.blocking(forecast).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EditRequest {
    #[schema(min_items = 1, max_items = 32)]
    criteria: Vec<Criterion>,
}

pub async fn edit(
    services: Services,
    Path(id): Path<String>,
    Query(seen): Query<RulingQuery>,
    Json(EditRequest { criteria }): Json<EditRequest>,
) -> JsonResult<bodies::Rubric> {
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
    let edit = move |store: &Store, rubric: Rubric| {
        let lacks_none = |one: &[Criterion], other: &[Criterion]| other.iter().all(|it| one.contains(it));
        if lacks_none(&criteria, &rubric.criteria) && lacks_none(&rubric.criteria, &criteria) {
            let is_in_use = store.rubrics_in_use()?.values().flatten().any(|it| it.id == rubric.id);
            let advice = "nothing was changed, since that version has those criteria; approve it to use it";
            return if is_in_use { Ok(rubric) } else { Err(ApiError::bad_request(advice)) };
        }
        match rubric::fault_in(store, &rubric, &criteria)? {
            Some(fault) => Err(ApiError::bad_request(fault)),
            None => Ok(rubric::edit(store, &rubric, criteria)?),
        }
    };
    change(services, id, seen, edit).await
}

async fn change(
    services: Services,
    id: String,
    seen: RulingQuery,
    work: impl FnOnce(&Store, Rubric) -> Result<Rubric, ApiError> + Send + 'static,
) -> JsonResult<bodies::Rubric> {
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
        work(store, rubric).map(Into::into).inspect(|_| services.counter.outdate())
    };
    services.blocking(change).await
}
