//! Feedback and erasure, which in a fleet may have to wait for the learner.

use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::{ApiError, Services};
use crate::model::{DEFAULT_AGENT, EpisodeId, Erasure, Errand, ErrandRequest, Given, UserKey};
use crate::record::FeedbackError;
use crate::store::{self, StoreError, lock};
use crate::{fleet, ops};

/// Feedback can come before the recorder has stored its call.
const FEEDBACK_DELAYS: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub async fn feedback(services: Services, Json(mut given): Json<Given>) -> Result<Response, ApiError> {
    let outcome_score =
        given.outcome.as_ref().and_then(|outcome| services.runner.config.outcomes.get(outcome));
    given.score = given.score.or(outcome_score.copied());
    let give = move |services: &Services| {
        let (config, mut given) = (&services.runner.config, services.recorder.accept_feedback(given)?);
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
        Ok(pass_on(services, ErrandRequest::Feedback(given))?)
    };
    Ok(services.blocking(give).await?.0)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forget {
    user: Option<String>,
    episode: Option<String>,
    agent: Option<String>,
}

pub async fn forget(
    services: Services,
    Json(Forget { user, episode, agent }): Json<Forget>,
) -> Result<Response, ApiError> {
    let subject = match (user, &episode) {
        (Some(user), None) => UserKey::named(&user).to_string(),
        (None, Some(name)) => episode_id(name, agent.as_deref()),
        _ => return Err(ApiError::bad_request("name either a `user` or an `episode` to forget")),
    };
    await_calls_on_their_way(&services).await;
    let turn = services.runner.take_every_turn().await;
    let forget = move |services: &Services| {
        let (_turn, store, recorder) = (turn, services.store(), &services.recorder);
        if services.runner.config.is_fleet_sidecar() {
            let since = chrono::Utc::now();
            ops::forget(store, recorder, &[subject].into())?;
            let erased =
                store.all().collect::<store::Result<Vec<Erasure>>>()?.into_iter().filter(|it| it.at >= since);
            return Ok(pass_on(services, ErrandRequest::Forget(erased.map(|it| it.subject).collect()))?);
        }
        let subjects = match episode.map(|name| ops::episodes_named(store, recorder, &name, agent.as_deref()))
        {
            // Its calls may be at a sidecar that is cut off.
            Some(Err(StoreError::Missing { .. })) if services.runner.config.fleet.is_some() => {
                [subject].into()
            }
            named => named.transpose()?.unwrap_or([subject].into()),
        };
        let forgotten = ops::forget(store, recorder, &subjects)?;
        services.counter.outdate();
        Ok(Json(forgotten).into_response())
    };
    Ok(services.blocking(forget).await?.0)
}

/// Once an episode with no label is erased, nothing shows that a late call was part of it.
async fn await_calls_on_their_way(Services { runner, .. }: &Services) {
    let (now, started) = (Some(chrono::Utc::now()), Instant::now());
    while lock(&runner.fleet).as_ref().is_some_and(|report| report.complete_until < now)
        && runner.config.fleet.as_ref().is_some_and(|fleet| started.elapsed() < fleet.max_delay)
    {
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn episode_id(name: &str, agent: Option<&str>) -> String {
    EpisodeId::named(agent.unwrap_or(DEFAULT_AGENT), name).to_string()
}

fn pass_on(services: &Services, request: ErrandRequest) -> store::Result<Response> {
    fleet::queue(&services.runner, &Errand::new(request))?;
    Ok((StatusCode::ACCEPTED, Json(json!({"queued": true}))).into_response())
}
