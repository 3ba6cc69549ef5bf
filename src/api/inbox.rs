//! The inbox's routes. An answer does just what the route for that act would.

use axum::extract::{Path, Query};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::error::{ApiError, JsonResult};
use super::services::Services;
use super::{actions, review};
use crate::model::{Hack, HackLabel, Rubric, RubricState, Step};
use crate::release::{Act, Order};
use crate::rubric;
use crate::status::{self, Answer, Inbox, QuestionKind};
use crate::store::{Record, Store, StoreError};
use crate::sync::lock;

const PAGE_SIZE: usize = 25;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub answer: Answer,
    /// These two go on the record of a promotion.
    pub by: Option<String>,
    pub reason: Option<String>,
    /// Whether it may replace another answer.
    #[serde(default)]
    pub change: bool,
}

pub async fn list(services: Services) -> JsonResult<Inbox> {
    let read = |services: &Services| {
        let session = services.plugins.session(None)?;
        Ok(status::inbox(services.verdicts(&session), &services.routing, &*services.counter.census()?)?)
    };
    services.blocking(read).await
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct QuestionQuery {
    /// Only this agent's.
    agent: Option<String>,
    /// How many to pass over.
    skip: usize,
}

pub async fn questions(services: Services, Query(query): Query<QuestionQuery>) -> JsonResult<Inbox> {
    let read = move |services: &Services| {
        let session = services.plugins.session(None)?;
        let census = services.counter.census()?;
        let places = query.skip..query.skip.saturating_add(PAGE_SIZE);
        Ok(status::questions(
            services.verdicts(&session),
            &services.routing,
            &census,
            query.agent.as_deref(),
            places,
        )?)
    };
    services.blocking(read).await
}

#[derive(Serialize, ToSchema)]
pub struct Effect {
    /// What follows from the answer, in words.
    effect: String,
}

pub async fn answer(
    services: Services,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    Json(reply): Json<Reply>,
) -> JsonResult<Effect> {
    let Reply { answer, by, reason, change } = reply;
    let kind = kind_of(&id, answer)?;
    let mut seen = review::RulingQuery::default();
    if kind == QuestionKind::Rubric && !change {
        let asked = id.clone();
        seen = services.clone().blocking(move |services| as_asked(&services.store, asked, answer)).await?.0;
    }
    let effect = match kind {
        QuestionKind::Episode => {
            let request = review::LabelRequest {
                episode: id,
                agent: None,
                failed: Some(answer == Answer::Failed),
                was: (!change).then_some(None),
            };
            review::label(services, Json(request))
                .await
                .map(|_| format!("it is labelled {answer}; the next `mine` takes that in"))?
        }
        QuestionKind::Rubric if answer == Answer::Approve => review::approve(services, Path(id), Query(seen))
            .await
            .map(|_| "it is in use until a person chooses another".into())?,
        QuestionKind::Rubric if answer == Answer::Keep => {
            let kept = services.clone().blocking(|services| approved_beside(&services.store, id)).await?.0;
            review::approve(services, Path(kept), Query(seen))
                .await
                .map(|it| format!("version {} stays in use", it.version))?
        }
        QuestionKind::Rubric => {
            review::retire(services, Path(id), Query(seen)).await.map(|it| match it.decided_at {
                Some(_) => "its failure mode has no rubric, and gets no new draft".into(),
                None => "it is retired, and the version in use stays".into(),
            })?
        }
        QuestionKind::Hack => label_hack(services, id, answer == Answer::Hack, change).await?.0,
        QuestionKind::Promotion => {
            let act = if answer == Answer::Approve { Act::Approve } else { Act::Decline };
            let by = by.unwrap_or_default();
            let reason = reason.unwrap_or("answered in the inbox".into());
            let order =
                Order { act, checkpoint: id, by, reason, force: false, now: false, agent: None, model: None };
            let released = actions::release(services, caller, Json(order)).await?.0;
            match released.releases.last().map(|it| it.step) {
                None | Some(Step::Approve) => {
                    "it is approved, and not released; `outrigger status` says why".into()
                }
                Some(step) => format!("it is {}", step.state()),
            }
        }
    };
    Ok(Json(Effect { effect }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenAnswer {
    /// The one to take back. If another has replaced it, nothing changes.
    answer: Answer,
}

pub async fn undo(
    services: Services,
    Path(id): Path<String>,
    Json(GivenAnswer { answer }): Json<GivenAnswer>,
) -> JsonResult<Effect> {
    let replaced =
        ApiError::conflict(format!("nothing was changed, since the answer on {id} is not `{answer}` now"));
    match kind_of(&id, answer)? {
        QuestionKind::Episode => {
            let was = Some(Some(answer == Answer::Failed));
            let request = review::LabelRequest { episode: id, agent: None, failed: None, was };
            review::label(services, Json(request)).await.map(drop)?;
        }
        QuestionKind::Rubric => {
            let read = move |services: &Services| {
                let given = given_answer(&services.store, &services.store.require(id)?)?;
                Ok(given.filter(|(given, _)| *given == answer).ok_or(replaced)?.1)
            };
            let Rubric { id, decided_at, .. } = services.clone().blocking(read).await?.0;
            review::undo(services, Path(id.to_string()), Query(review::RulingQuery { decided_at }))
                .await
                .map(drop)?;
        }
        QuestionKind::Hack => {
            let unlabel = move |services: &Services| {
                let _labelling = lock(&review::LABELLING);
                let label = services.store.get::<HackLabel>(&id)?;
                label.filter(|it| it.is_hack == (answer == Answer::Hack)).ok_or(replaced)?;
                services.store.remove::<HackLabel>(&id)?;
                Ok(services.store.flush()?)
            };
            services.blocking(unlabel).await.map(drop)?;
        }
        QuestionKind::Promotion => {
            return Err(ApiError::bad_request(
                "an answer on a checkpoint stays on the record; roll it back, or promote it by force",
            ));
        }
    }
    Ok(Json(Effect { effect: "the answer is taken back".into() }))
}

/// Of the question about this record, if it takes this answer.
fn kind_of(id: &str, answer: Answer) -> Result<QuestionKind, ApiError> {
    let kind = QuestionKind::about(id).ok_or_else(|| {
        ApiError::bad_request("give the id of an episode, a rubric, a hack or a checkpoint")
    })?;
    if !kind.takes().contains(&answer) {
        let answers = Vec::from_iter(kind.takes().iter().map(|it| format!("`{it}`"))).join(" or ");
        return Err(ApiError::bad_request(format!("the answer for {id} is {answers}")));
    }
    Ok(kind)
}

/// What the last decision on its mode says of a draft, and the version that it was made on.
fn given_answer(store: &Store, draft: &Rubric) -> Result<Option<(Answer, Rubric)>, StoreError> {
    Ok(rubric::last_decided(store, draft)?.map(|last| match last.state {
        RubricState::Retired => (Answer::Retire, last),
        _ if last.id == draft.id => (Answer::Approve, last),
        _ => (Answer::Keep, last),
    }))
}

/// A draft is asked about until a decision follows it. The same answer again replaces nothing.
fn as_asked(store: &Store, draft: String, answer: Answer) -> Result<review::RulingQuery, ApiError> {
    let draft: Rubric = store.require(draft)?;
    let same_answer = given_answer(store, &draft)?.filter(|(given, _)| *given == answer);
    let same_answer_at = same_answer.and_then(|(_, decided)| decided.decided_at);
    Ok(review::RulingQuery { decided_at: same_answer_at.max(Some(draft.created_at)) })
}

fn approved_beside(store: &Store, draft: String) -> Result<String, ApiError> {
    let Rubric { mode, .. } = store.require(draft)?;
    let mut in_use = store.rubrics_in_use()?.into_values().flatten();
    let approved = in_use.find(|it| it.mode == mode && it.state == RubricState::Approved);
    approved
        .map(|it| it.id.to_string())
        .ok_or_else(|| ApiError::bad_request("no version of it is approved; answer `approve` or `retire`"))
}

async fn label_hack(services: Services, id: String, is_hack: bool, change: bool) -> JsonResult<String> {
    let label = move |services: &Services| {
        let store = &services.store;
        let hack = store.hack(&id)?.ok_or(StoreError::Missing { kind: Hack::TABLE, key: id })?;
        let _labelling = lock(&review::LABELLING);
        if !change && store.get::<HackLabel>(&hack.id)?.is_some_and(|label| label.is_hack != is_hack) {
            return Err(ApiError::conflict(format!(
                "nothing was changed, since {} has been given the other answer; `outrigger answer --change` replaces it",
                hack.id
            )));
        }
        store.put(&HackLabel { hack: hack.id, is_hack, at: chrono::Utc::now() })?;
        if hack.rubric.is_none() {
            store.drop_from_use(&[hack.task].into())?;
        }
        store.flush()?;
        Ok(match is_hack {
            true => "any rubric that pays it is held back until it is mended".into(),
            false => "the next `synthesize` tries its rubric again, without replies of its kind".into(),
        })
    };
    services.blocking(label).await
}
