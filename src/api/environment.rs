//! The environment's routes. `openapi.json` describes each.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::training::Name;
use super::{ApiError, Services};
use crate::model::{Conditions, Evaluation, Message, Task, TaskId};
use crate::rollout::{Answer, Eval, EvalRequest, Opening, ReplayedRollout};
use crate::schedule::DryRun;

pub async fn openapi() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], include_str!("../../docs/openapi.json"))
}

#[derive(Deserialize)]
pub struct Reset {
    rollout: Name,
    task: TaskId,
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    hinted: bool,
}

pub async fn reset(services: Services, Json(request): Json<Reset>) -> Result<Json<Opening>, ApiError> {
    let reset = move |services: &Services| {
        let Reset { rollout, task, seed, hinted } = request;
        let environment = &services.environment;
        let task: Task = services.store.require(task)?;
        Ok(environment.reset(
            &rollout.0,
            &task,
            Conditions { seed, hinted, ..environment.usual_conditions(&task) },
        )?)
    };
    services.blocking(reset).await
}

#[derive(Deserialize)]
pub struct Step {
    rollout: Name,
    turn: usize,
    message: Message,
}

pub async fn step(
    services: Services,
    Json(Step { rollout, turn, message }): Json<Step>,
) -> Result<Json<Answer>, ApiError> {
    if !message.is_assistant() {
        return Err(ApiError::bad_request("a step's message must have the role `assistant`"));
    }
    let step = async move |services: &Services| {
        Ok(services.environment.step(&services.plugins.session(None)?, &rollout.0, turn, message).await?)
    };
    services.with_plugins(step).await
}

#[derive(Deserialize)]
pub struct OneRollout {
    rollout: Name,
}

pub async fn score(services: Services, Json(request): Json<OneRollout>) -> Result<Json<Value>, ApiError> {
    let score = async move |services: &Services| {
        let rollout =
            services.environment.score(&services.plugins.session(None)?, &request.rollout.0).await?;
        Ok(json!({"reward": rollout.reward(), "scores": rollout.scores}))
    };
    services.with_plugins(score).await
}

pub async fn replay(
    services: Services,
    Json(request): Json<OneRollout>,
) -> Result<Json<ReplayedRollout>, ApiError> {
    let replay = async move |services: &Services| {
        Ok(services.environment.replay(&services.plugins.session(None)?, &request.rollout.0).await?)
    };
    services.with_plugins(replay).await
}

#[derive(Deserialize)]
pub struct Compare {
    rollouts: Vec<Name>,
}

pub async fn compare(services: Services, Json(request): Json<Compare>) -> Result<Json<Value>, ApiError> {
    let ids: Vec<_> = request.rollouts.into_iter().map(|name| name.0).collect();
    let compare = async move |services: &Services| {
        let scores = services.environment.compare(&services.plugins.session(None)?, &ids).await?;
        Ok(json!({"rewards": scores.iter().map(|score| score.value).collect::<Vec<_>>(), "scores": scores}))
    };
    services.with_plugins(compare).await
}

pub async fn eval(
    services: Services,
    Json(request): Json<EvalRequest>,
) -> Result<Json<Evaluation>, ApiError> {
    let eval = async move |services: &Services| {
        let stop = tokio_util::sync::CancellationToken::new();
        let _turn = services.turns.take("eval", Some(&stop)).await;
        let eval = Eval::new(&services.environment, services.routing.current(), request)
            .map_err(ApiError::of_request)?;
        let stopped = || ApiError::conflict("it was stopped; the same request resumes it");
        Ok(stop.run_until_cancelled(services.stages.evaluate(&eval)).await.ok_or_else(stopped)??)
    };
    services.with_plugins(eval).await
}

pub async fn eval_dry_run(
    services: Services,
    Json(request): Json<EvalRequest>,
) -> Result<Json<DryRun>, ApiError> {
    let forecast = move |services: &Services| {
        Ok(DryRun::of_rollouts(
            &services.config,
            Eval::new(&services.environment, services.routing.current(), request)
                .map_err(ApiError::of_request)?
                .forecast()?,
        ))
    };
    services.blocking(forecast).await
}
