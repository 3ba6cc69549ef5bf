//! Feedback and erasure, which in a fleet may have to wait for the learner.

use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::{ApiError, Services};
use crate::model::{DEFAULT_AGENT, DeferredAction, DeferredRequest, EpisodeId, Erasure, FeedbackRequest};
use crate::record::FeedbackError;
use crate::store::{self, StoreError};
use crate::sync::lock;
use crate::{fleet, privacy};

/// Feedback can come before the recorder has stored its call.
const FEEDBACK_DELAYS: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
const RECORDER_PATIENCE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub async fn feedback(
    services: Services,
    Json(mut given): Json<FeedbackRequest>,
) -> Result<Response, ApiError> {
    let outcome_score = given.outcome.as_ref().and_then(|outcome| services.config.outcomes.get(outcome));
    given.score = given.score.or(outcome_score.copied());
    let give = move |services: &Services| {
        let config = &services.config;
        let mut given = services.recorder.accept_feedback(given)?;
        let mut delays = FEEDBACK_DELAYS.into_iter().filter(|_| config.fleet.is_none());
        while !config.is_fleet_sidecar() {
            match (services.recorder.give_feedback(&given), delays.next()) {
                (Err(FeedbackError::Store(StoreError::Missing { .. })), Some(delay)) => {
                    std::thread::sleep(delay)
                }
                (Err(FeedbackError::Store(StoreError::Missing { .. })), None) if config.fleet.is_some() => {
                    break;
                }
                (result, _) => return Ok(Json(result?).into_response()),
            }
        }
        given.episode = given.episode.map(|name| episode_id(&name, given.agent.as_deref()));
        Ok(pass_on(services, DeferredAction::Feedback(given))?)
    };
    Ok(services.blocking(give).await?.0)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forget {
    user: Option<String>,
    episode: Option<String>,
    document: Option<String>,
    agent: Option<String>,
}

pub async fn forget(
    services: Services,
    Json(Forget { user, episode, document, agent }): Json<Forget>,
) -> Result<Response, ApiError> {
    if [&user, &episode, &document].into_iter().flatten().count() != 1 {
        return Err(ApiError::bad_request("name either a `user` or an `episode` to forget, or a `document`"));
    }
    await_calls_on_their_way(&services).await;
    let turn = services.turns.take_every_turn("an erasure").await?;
    let forget = move |services: &Services| {
        let _turn = turn;
        let store = &services.store;
        let recorder = &services.recorder;
        // In a fleet, calls that nothing is known of may be at a sidecar that is cut off.
        let config = &services.config;
        let agent = agent.as_deref();
        let subjects = match (user, episode) {
            (Some(user), _) => {
                let keys = recorder.keys_of_user(&user)?;
                if config.fleet.is_none() && !privacy::knows_user(store, &keys)? {
                    let fix = "nothing was erased; give the name exactly as the agent's requests do";
                    return Err(ApiError::new(
                        StatusCode::NOT_FOUND,
                        format!("there is no user {user:?}, so {fix}"),
                    ));
                }
                keys
            }
            (_, Some(name)) if config.is_fleet_sidecar() => [episode_id(&name, agent)].into(),
            (_, Some(name)) => match privacy::episodes_named(store, recorder, &name, agent) {
                Err(StoreError::Missing { .. }) if config.fleet.is_some() => {
                    [episode_id(&name, agent)].into()
                }
                named => named?,
            },
            _ => privacy::documents_named(store, &document.unwrap_or_default())?,
        };
        let since = chrono::Utc::now();
        let forgotten = privacy::forget(store, recorder, &subjects)?;
        if config.is_fleet_sidecar() {
            let erased = store.all().collect::<store::Result<Vec<Erasure>>>()?;
            let erased = erased.into_iter().filter(|it| it.at >= since).map(|it| it.subject);
            return Ok(pass_on(services, DeferredAction::Forget(erased.chain(subjects).collect()))?);
        }
        services.counter.outdate();
        Ok(Json(forgotten).into_response())
    };
    Ok(services.blocking(forget).await?.0)
}

/// Once an episode with no label is erased, nothing shows that a late call was part of it.
async fn await_calls_on_their_way(services: &Services) {
    let (now, started) = (Some(chrono::Utc::now()), Instant::now());
    while services.metrics.queue_bytes.get() > 0 && started.elapsed() < RECORDER_PATIENCE {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    while lock(&services.fleet).as_ref().is_some_and(|report| report.complete_until < now)
        && services.config.fleet.as_ref().is_some_and(|fleet| started.elapsed() < fleet.max_delay)
    {
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn episode_id(name: &str, agent: Option<&str>) -> String {
    EpisodeId::named(agent.unwrap_or(DEFAULT_AGENT), name).to_string()
}

fn pass_on(services: &Services, request: DeferredAction) -> store::Result<Response> {
    fleet::queue(&services.store, &services.config, &DeferredRequest::new(request))?;
    Ok((StatusCode::ACCEPTED, Json(json!({"queued": true}))).into_response())
}
