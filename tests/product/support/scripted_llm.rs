//! A scripted model for plugins to ask, in either protocol. Dropping it switches it off.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::Barrier;

#[derive(Clone)]
pub struct Asked {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// How many requests came before it.
    pub number: usize,
}

impl Asked {
    pub fn prompt(&self) -> &str {
        let content = &self.body["messages"].as_array().unwrap().last().unwrap()["content"];
        content.as_str().or(content[0]["text"].as_str()).unwrap()
    }

    /// Of the schema that the reply must fit.
    pub fn properties(&self) -> &Value {
        &self.body["response_format"]["json_schema"]["schema"]["properties"]
    }
}

pub enum Reply {
    /// It costs 100 tokens of input and 10 of output.
    Text(String),
    Body(Value),
    Error(u16, String),
    Silence,
}

#[derive(Default)]
struct Log {
    asked: Vec<Asked>,
    in_flight: usize,
    most_in_flight: usize,
}

pub struct ScriptedLlm {
    pub url: String,
    log: Arc<Mutex<Log>>,
    _runtime: tokio::runtime::Runtime,
}

impl ScriptedLlm {
    pub fn start(script: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        Self::in_rounds_of(1, script)
    }

    /// It answers only when this many requests are waiting.
    pub fn in_rounds_of(count: usize, script: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        let log = Arc::<Mutex<Log>>::default();
        let shared = Arc::new((log.clone(), Barrier::new(count), script));
        let answer = async move |uri: Uri, headers, Json(body)| {
            let (log, round, script) = &*shared;
            let asked = log.lock().unwrap().begin(uri.path(), headers, body);
            round.wait().await;
            log.lock().unwrap().in_flight -= 1;
            respond(script(&asked), &asked.path).await
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, log, _runtime: runtime }
    }

    /// Its table in the config.
    pub fn config(&self, name: &str, role: &str) -> String {
        format!("\n[models.{name}]\nurl = '{}'\nmodel = '{name}'\nroles = ['{role}']\n", self.url)
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.log.lock().unwrap().asked.clone()
    }

    pub fn most_in_flight(&self) -> usize {
        self.log.lock().unwrap().most_in_flight
    }
}

impl Log {
    fn begin(&mut self, path: &str, headers: HeaderMap, body: Value) -> Asked {
        self.in_flight += 1;
        self.most_in_flight = self.most_in_flight.max(self.in_flight);
        let asked = Asked { path: path.into(), headers, body, number: self.asked.len() };
        self.asked.push(asked.clone());
        asked
    }
}

async fn respond(reply: Reply, path: &str) -> Response {
    let body = match reply {
        Reply::Silence => std::future::pending().await,
        Reply::Error(status, text) => return (StatusCode::from_u16(status).unwrap(), text).into_response(),
        Reply::Body(body) => body,
        Reply::Text(text) if path.ends_with("/messages") => message(json!({"type": "text", "text": text})),
        Reply::Text(text) => json!({
            "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }),
    };
    Json(body).into_response()
}

/// A reply in Anthropic's form.
pub fn message(block: Value) -> Value {
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    json!({"type": "message", "role": "assistant", "content": [block], "stop_reason": "end_turn", "usage": usage})
}
