//! Feedback and erasure, which in a fleet may have to wait for the learner.

use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use utoipa::openapi::{Content, ResponseBuilder};

use super::bodies::Feedback;
use super::error::ApiError;
use super::operation::{JSON, Operation, Output};
use super::services::Services;
use crate::fleet;
use crate::model::{self, DEFAULT_AGENT, DeferredAction, DeferredRequest, EpisodeId, Erasure};
use crate::privacy::{self, Forgotten};
use crate::record::FeedbackError;
use crate::store::{self, StoreError};
use crate::sync::lock;

/// Feedback can come before the recorder has stored its call.
const FEEDBACK_DELAYS: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
const RECORDER_PATIENCE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub enum Deferrable<T> {
    Done(T),
    Queued,
}

#[derive(Serialize, ToSchema)]
struct Queued {
    queued: bool,
}

impl<T: Serialize> IntoResponse for Deferrable<T> {
    fn into_response(self) -> Response {
        match self {
            Self::Done(body) => Json(body).into_response(),
            Self::Queued => (StatusCode::ACCEPTED, Json(Queued { queued: true })).into_response(),
        }
    }
}

impl<T: ToSchema> Output for Deferrable<T> {
    fn describe(operation: &mut Operation) {
        <Json<T> as Output>::describe(operation);
        let queued = Content::new(Some(operation.refer_to::<Queued>()));
        let response = ResponseBuilder::new().description("In a fleet, it waits for the learner.");
        operation.responds(StatusCode::ACCEPTED, response.content(JSON, queued));
    }
}

/// It names a `call` or an `episode`, and gives any of `score`, `correction` and `outcome`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FeedbackRequest {
    call: Option<String>,
    /// An episode's id, or its label in `x-outrigger-episode`.
    episode: Option<String>,
    /// Whose label it is.
    agent: Option<String>,
    /// From 0 (bad) to 1 (good).
    score: Option<f64>,
    /// The reply that was wanted: its text, or a whole message.
    correction: Option<Value>,
    outcome: Option<String>,
}

pub async fn feedback(
    services: Services,
    Json(request): Json<FeedbackRequest>,
) -> Result<Deferrable<Feedback>, ApiError> {
    let FeedbackRequest { call, episode, agent, score, correction, outcome } = request;
    let mut given = model::FeedbackRequest { call, episode, agent, score, correction, outcome };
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
                (result, _) => return Ok(Deferrable::Done(result?.into())),
            }
        }
        given.episode = given.episode.map(|name| episode_id(&name, given.agent.as_deref()));
        Ok(pass_on(services, DeferredAction::Feedback(given))?)
    };
    Ok(services.blocking(give).await?.0)
}

/// It names one `user`, `episode` or `document`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgetRequest {
    user: Option<String>,
    episode: Option<String>,
    document: Option<String>,
    /// Whose label `episode` is.
    agent: Option<String>,
}

pub async fn forget(
    services: Services,
    Json(ForgetRequest { user, episode, document, agent }): Json<ForgetRequest>,
) -> Result<Deferrable<Forgotten>, ApiError> {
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
        let forgotten = privacy::forget(store, recorder, &subjects);
        if !config.is_fleet_sidecar() {
            services.routing.drop_erased_examples(store)?;
        }
        let forgotten = forgotten?;
        if config.is_fleet_sidecar() {
            let erased = store.all().collect::<store::Result<Vec<Erasure>>>()?;
            let erased = erased.into_iter().filter(|it| it.at >= since).map(|it| it.subject);
            return Ok(pass_on(services, DeferredAction::Forget(erased.chain(subjects).collect()))?);
        }
        services.counter.outdate();
        Ok(Deferrable::Done(forgotten))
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

fn pass_on<T>(services: &Services, request: DeferredAction) -> store::Result<Deferrable<T>> {
    fleet::queue(&services.store, &services.config, &DeferredRequest::new(request))?;
    Ok(Deferrable::Queued)
}
