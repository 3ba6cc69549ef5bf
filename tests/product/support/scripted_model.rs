//! A scripted model server for the hotel, with vLLM's adapter routes.
//!
//! The base model locks every room until it is corrected. When sampled it also dims now and then,
//! but never warms. An adapter's config is a table from verb to tool, which overrides that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::hotel;

#[derive(Default)]
pub struct Script {
    pub adapters: BTreeMap<String, Value>,
    pub requests: Vec<Value>,
    pub refuses_n: bool,
    pub refuses_adapters: bool,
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
            .route("/v1/models", get(models))
            .route("/v1/load_lora_adapter", post(load))
            .route("/v1/unload_lora_adapter", post(unload));
        Self { url: super::serve(routes.with_state(script.clone())), script }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

async fn chat(State(script): State<Shared>, Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
    let mut script = script.lock().unwrap();
    script.requests.push(request.clone());
    let count = request["n"].as_u64().unwrap_or(1);
    let adapter = match request["model"].as_str().unwrap() {
        _ if count > 1 && script.refuses_n => return Err(StatusCode::BAD_REQUEST),
        "base" => &Value::Null,
        _ if script.refuses_adapters => return Err(StatusCode::UNPROCESSABLE_ENTITY),
        name => script.adapters.get(name).ok_or(StatusCode::NOT_FOUND)?,
    };
    let (verb, room) = hotel::request(&request["messages"]);
    let is_like = |earlier: &&Value| earlier["messages"] == request["messages"] && earlier["n"] == count;
    let earlier = script.requests.iter().filter(is_like).count() as u64;
    let choice = |index: u64| {
        let is_lucky = verb == "dim" && request["temperature"] != 0 && (earlier + index).is_multiple_of(2);
        let is_corrected = request["messages"][1].is_object();
        let tool = if is_corrected {
            verb
        } else {
            adapter[verb].as_str().unwrap_or(if is_lucky { verb } else { "lock" })
        };
        json!({"index": index, "message": hotel::action(tool, room), "finish_reason": "tool_calls"})
    };
    Ok(Json(json!({"choices": (0..count).map(choice).collect::<Value>()})))
}

async fn models(State(script): State<Shared>) -> Json<Value> {
    Json(
        json!({"data": script.lock().unwrap().adapters.keys().map(|id| json!({"id": id})).collect::<Value>()}),
    )
}

async fn load(State(script): State<Shared>, Json(request): Json<BTreeMap<String, String>>) {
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
