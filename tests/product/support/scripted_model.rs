//! A scripted model server for the hotel, with vLLM's adapter routes and SGLang's.
//!
//! The base model locks every room until it is corrected. When sampled it also dims now and then,
//! but never warms, unless its prompt says "Always warm." An adapter's config is a table from verb to tool, which overrides that.
//! Its `live` is such a table for the rooms that no test's traffic has trained on, its `says` goes with
//! each reply, and its `shift` moves the log-probabilities.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::hotel;

pub const LIVE_ROOMS: u64 = 1000;
/// These two stand in the place of a tool.
pub const CRASH: &str = "crash";
pub const REFUSE: &str = "refuse";

#[derive(Default)]
pub struct Script {
    pub adapters: BTreeMap<String, Value>,
    pub requests: Vec<Value>,
    pub refuses_n: bool,
    /// Adapters fail on every this many rooms.
    pub refuses_adapters: Option<u64>,
    pub gives_logprobs: bool,
    /// Where the base model's weights are said to be from.
    pub root: Option<String>,
    pub is_sglang: bool,
    /// It answers every request with 503.
    pub is_down: bool,
    pub refuses_to_write: bool,
    /// It has no routes for adapters.
    pub is_closed: bool,
}

type Shared = Arc<Mutex<Script>>;

pub struct ScriptedModel {
    pub url: String,
    script: Shared,
}

impl ScriptedModel {
    pub fn start() -> Self {
        let script = Shared::default();
        let routes = Router::new()
            .route("/v1/chat/completions", post(chat))
            .route("/v1/responses", post(note))
            .route("/v1/messages", post(note))
            .route("/v1/models", get(models))
            .route(
                "/get_model_info",
                get(async |State(it): State<Shared>| Json(json!({"model_path": it.lock().unwrap().root}))),
            )
            .route("/v1/load_lora_adapter", post(load::<false>))
            .route("/load_lora_adapter", post(load::<true>))
            .route("/v1/unload_lora_adapter", post(unload))
            .route("/unload_lora_adapter", post(unload));
        let unless_down =
            async |State(script): State<Shared>, request: Request| match &*script.lock().unwrap() {
                Script { is_down: true, .. } => Err(StatusCode::SERVICE_UNAVAILABLE),
                Script { is_closed: true, .. } if request.uri().path().contains("lora") => {
                    Err(StatusCode::NOT_FOUND)
                }
                _ => Ok(request),
            };
        let routes = routes.layer(axum::middleware::map_request_with_state(script.clone(), unless_down));
        Self { url: super::serve(routes.with_state(script.clone())), script }
    }

    pub fn holds(&self, checkpoint: &str) -> bool {
        self.script().adapters.contains_key(checkpoint)
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

async fn chat(
    State(script): State<Shared>,
    Json(request): Json<Value>,
) -> Result<Json<Value>, (StatusCode, String)> {
    let mut script = script.lock().unwrap();
    if request["messages"].to_string().contains("verdict_id") {
        return Err((StatusCode::UNPROCESSABLE_ENTITY, "it is no judge".into()));
    }
    if let Some(written) = written(&request) {
        let refusal = (StatusCode::UNPROCESSABLE_ENTITY, String::new());
        return if script.refuses_to_write { Err(refusal) } else { Ok(Json(written)) };
    }
    script.requests.push(request.clone());
    let (count, (verb, room)) = (request["n"].as_u64().unwrap_or(1), hotel::request(&request["messages"]));
    let (model, refuse) =
        (request["model"].as_str().unwrap(), |status| Err((status, request["model"].to_string())));
    let name = if script.is_sglang { model.strip_prefix("base:").unwrap_or("") } else { model };
    let adapter = match script.adapters.get(name) {
        _ if count > 1 && script.refuses_n => return refuse(StatusCode::BAD_REQUEST),
        _ if model == "base" => &Value::Null,
        _ if script.refuses_adapters.is_some_and(|every| room % every == 0) => {
            return refuse(StatusCode::UNPROCESSABLE_ENTITY);
        }
        Some(adapter) => adapter,
        None if script.is_sglang => return refuse(StatusCode::BAD_REQUEST),
        None => return refuse(StatusCode::NOT_FOUND),
    };
    let learnt = adapter["live"][verb].as_str().filter(|_| room >= LIVE_ROOMS).or(adapter[verb].as_str());
    if learnt == Some(CRASH) {
        return refuse(StatusCode::UNPROCESSABLE_ENTITY);
    }
    let is_told = request["messages"][0]["content"].to_string().contains(&format!("Always {verb}."));
    let is_like = |earlier: &&Value| earlier["messages"] == request["messages"] && earlier["n"] == count;
    // Counting is slow, and most requests have no use for it.
    let is_sampled = verb == "dim" && request["temperature"] != 0;
    let earlier = is_sampled.then(|| script.requests.iter().filter(is_like).count() as u64);
    let choice = |index: u64| {
        let is_lucky = earlier.is_some_and(|earlier| (earlier + index).is_multiple_of(2));
        let is_corrected = request["messages"].to_string().contains("assistant") || is_told;
        let tool = if is_corrected { verb } else { learnt.unwrap_or(if is_lucky { verb } else { "lock" }) };
        let mut choice =
            json!({"index": index, "message": hotel::action(tool, room), "finish_reason": "tool_calls"});
        choice["message"]["content"] = adapter["says"].clone();
        if tool == REFUSE {
            choice["message"] =
                json!({"role": "assistant", "content": "I'm sorry, but I can't help with that."});
        }
        if script.gives_logprobs && request["logprobs"] == true {
            choice["logprobs"] =
                json!({"content": [{"logprob": -1.0 + adapter["shift"].as_f64().unwrap_or(0.0)}]});
        }
        choice
    };
    Ok(Json(json!({"choices": (0..count).map(choice).collect::<Value>()})))
}

/// The answer to a request to write anchors, if it is one.
fn written(request: &Value) -> Option<Value> {
    let asked = request["messages"].as_array()?.last()?["content"].as_str()?;
    let text = |index: u64| match asked.split_once("Write a user's message about: ") {
        Some((_, topic)) => {
            let room = LIVE_ROOMS + request["seed"].as_u64()? + index;
            Some(format!("{} room {room}", topic.split('.').next()?))
        }
        None => {
            Some(format!("{}\nThank you", asked.strip_prefix("Say this in other words.")?.split('"').nth(1)?))
        }
    };
    let choice = |index| {
        Some(
            json!({"index": index, "message": {"role": "assistant", "content": text(index)?}, "finish_reason": "stop"}),
        )
    };
    Some(json!({"choices": (0..request["n"].as_u64()?).map(choice).collect::<Option<Value>>()?}))
}

async fn note(State(script): State<Shared>, Json(request): Json<Value>) -> Json<Value> {
    script.lock().unwrap().requests.push(request);
    Json(json!({}))
}

async fn models(State(script): State<Shared>) -> Json<Value> {
    let script = script.lock().unwrap();
    let root = if script.is_sglang { Some("base") } else { script.root.as_deref() };
    let cards = [json!({"id": "base", "root": root})]
        .into_iter()
        .chain(script.adapters.keys().map(|id| json!({"id": id})));
    Json(json!({"data": cards.collect::<Value>()}))
}

async fn load<const IS_SGLANG: bool>(
    State(script): State<Shared>,
    Json(request): Json<BTreeMap<String, String>>,
) {
    assert_eq!(script.lock().unwrap().is_sglang, IS_SGLANG);
    let config = std::fs::read(format!("{}/adapter_config.json", request["lora_path"])).unwrap();
    script
        .lock()
        .unwrap()
        .adapters
        .insert(request["lora_name"].clone(), serde_json::from_slice(&config).unwrap());
}

async fn unload(State(script): State<Shared>, Json(request): Json<BTreeMap<String, String>>) {
    script.lock().unwrap().adapters.remove(&request["lora_name"]);
}
