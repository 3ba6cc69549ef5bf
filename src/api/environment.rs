//! The environment's routes.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::bodies::{ReplayedRollout, bodies};
use super::error::{ApiError, JsonResult};
use super::services::Services;
use super::training::Name;
use crate::model::{Conditions, Evaluation, Message, RolloutEnding, Score, Task, TaskId};
use crate::rollout::{self, Eval, EvalRequest};
use crate::schedule::DryRun;

bodies! {
    pub struct Opening from rollout::Opening {
        messages: Vec<Message>,
        /// In the form of chat completions.
        #[schema(value_type = Vec<Object>)]
        tools: Vec<Value>,
        /// The agent's own parameters, such as `temperature` and `tool_choice`.
        sampling: Map<String, Value>,
        /// The most replies that the rollout may give.
        #[schema(minimum = 1)]
        turns: usize,
    }

    pub struct StepResult from rollout::StepResult {
        /// The tools' results or the user's words, to append to the conversation.
        messages: Vec<Message>,
        done: bool,
        ending: Option<RolloutEnding>,
    }
}

#[derive(Deserialize, ToSchema)]
pub struct ResetRequest {
    rollout: Name,
    /// From a batch, or from `GET /tasks`.
    task: TaskId,
    /// For the world's random choices; up to 64 bits.
    #[serde(default)]
    #[schema(default = 0)]
    seed: u64,
    /// Whether the opening ends with the task's hint.
    #[serde(default)]
    #[schema(default = false)]
    hinted: bool,
}

pub async fn reset(services: Services, Json(request): Json<ResetRequest>) -> JsonResult<Opening> {
    let reset = move |services: &Services| {
        let ResetRequest { rollout, task, seed, hinted } = request;
        let environment = &services.environment;
        let task: Task = services.store.require(task)?;
        Ok(environment
            .reset(&rollout.0, &task, Conditions { seed, hinted, ..environment.usual_conditions(&task) })?
            .into())
    };
    services.blocking(reset).await
}

#[derive(Deserialize, ToSchema)]
pub struct StepRequest {
    rollout: Name,
    /// Counts the replies from 0.
    turn: usize,
    message: Message,
}

pub async fn step(
    services: Services,
    Json(StepRequest { rollout, turn, message }): Json<StepRequest>,
) -> JsonResult<StepResult> {
    if !message.is_assistant() {
        return Err(ApiError::bad_request("a step's message must have the role `assistant`"));
    }
    let step = async move |services: &Services| {
        Ok(services
            .environment
            .step(&services.plugins.session(None)?, &rollout.0, turn, message)
            .await?
            .into())
    };
    services.with_plugins(step).await
}

#[derive(Deserialize, ToSchema)]
pub struct RolloutRequest {
    rollout: Name,
}

#[derive(Serialize, ToSchema)]
pub struct Reward {
    /// The lowest score. It is null if any score is.
    #[schema(required = true, minimum = 0, maximum = 1)]
    reward: Option<f64>,
    scores: Vec<Score>,
}

pub async fn score(services: Services, Json(request): Json<RolloutRequest>) -> JsonResult<Reward> {
    let score = async move |services: &Services| {
        let rollout =
            services.environment.score(&services.plugins.session(None)?, &request.rollout.0).await?;
        Ok(Reward { reward: rollout.reward(), scores: rollout.scores })
    };
    services.with_plugins(score).await
}

#[derive(Serialize, ToSchema)]
pub struct Observation {
    /// The tools' results. Empty if the task has several turns, the reply has no call, or no world knows.
    messages: Vec<Message>,
}

pub async fn observe(services: Services, Json(request): Json<RolloutRequest>) -> JsonResult<Observation> {
    let observe = async move |services: &Services| {
        let messages =
            services.environment.observe(&services.plugins.session(None)?, &request.rollout.0).await?;
        Ok(Observation { messages })
    };
    services.with_plugins(observe).await
}

pub async fn replay(services: Services, Json(request): Json<RolloutRequest>) -> JsonResult<ReplayedRollout> {
    let replay = async move |services: &Services| {
        Ok(services.environment.replay(&services.plugins.session(None)?, &request.rollout.0).await?.into())
    };
    services.with_plugins(replay).await
}

#[derive(Deserialize, ToSchema)]
pub struct CompareRequest {
    #[schema(min_items = 2, max_items = 16)]
    rollouts: Vec<Name>,
}

/// Each list is in the order of the rollouts.
#[derive(Serialize, ToSchema)]
pub struct Comparison {
    /// From 0 to 1.
    rewards: Vec<Option<f64>>,
    scores: Vec<Score>,
}

pub async fn compare(services: Services, Json(request): Json<CompareRequest>) -> JsonResult<Comparison> {
    let ids: Vec<_> = request.rollouts.into_iter().map(|name| name.0).collect();
    let compare = async move |services: &Services| {
        let scores = services.environment.compare(&services.plugins.session(None)?, &ids).await?;
        Ok(Comparison { rewards: scores.iter().map(|score| score.value).collect(), scores })
    };
    services.with_plugins(compare).await
}

pub async fn eval(services: Services, Json(request): Json<EvalRequest>) -> JsonResult<Evaluation> {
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

pub async fn eval_dry_run(services: Services, Json(request): Json<EvalRequest>) -> JsonResult<DryRun> {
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
