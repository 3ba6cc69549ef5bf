//! An MCP sandbox that fails in chosen ways. `tests/sdk` has one on the official SDK.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use crate::support::front_desk::{self, call};
use crate::support::{Sidecar, Site, assert_says, serve};

const REVISION: &str = "2025-03-26";
const SECRET: &str = "hunter2";

#[derive(Default)]
struct Server {
    has_sessions: bool,
    sessions: usize,
    /// Each call and deletion, after its session's id.
    log: Vec<String>,
    /// The answer to the next call, in the place of its result.
    fault: Option<Response>,
}

impl Server {
    fn answer(&mut self, method: &Method, headers: &HeaderMap, body: &str) -> Response {
        let session = headers.get("mcp-session-id").map_or("-", |it| it.to_str().unwrap());
        if method == Method::DELETE {
            self.log.push(format!("{session} deleted"));
            return StatusCode::OK.into_response();
        }
        let request: Value = serde_json::from_str(body).unwrap();
        let reply = |key: &str, value| Json(json!({"jsonrpc": "2.0", "id": request["id"], key: value}));
        if request["method"] == "initialize" {
            self.sessions += 1;
            let id = self.has_sessions.then(|| [("mcp-session-id", self.sessions.to_string())]);
            let identity = json!({"name": "desk", "version": "1"});
            let result = json!({"protocolVersion": REVISION, "capabilities": {}, "serverInfo": identity});
            return (id, reply("result", result)).into_response();
        }
        assert_eq!(headers["mcp-protocol-version"], REVISION);
        match request["method"].as_str().unwrap() {
            "tools/list" => {
                let tool =
                    json!({"name": "find_guest", "inputSchema": {}, "annotations": {"readOnlyHint": true}});
                reply("result", json!({"tools": [tool]})).into_response()
            }
            "tools/call" => {
                assert_eq!(request["params"]["_meta"]["outrigger/seed"], 7);
                let tool = request["params"]["name"].as_str().unwrap();
                self.log.push(format!("{session} {tool}"));
                let answer = match tool {
                    "call_taxi" => reply("error", json!({"code": -32602, "message": "Where to?"})),
                    _ => {
                        let content = json!([
                            {"type": "text", "text": "Room "},
                            {"type": "image", "data": "", "mimeType": "image/png"},
                            {"type": "resource", "resource": {"uri": "desk://room", "text": "12"}},
                        ]);
                        reply("result", json!({"content": content}))
                    }
                };
                self.fault.take().unwrap_or(answer.into_response())
            }
            _ => StatusCode::ACCEPTED.into_response(),
        }
    }
}

/// One rollout in the sandbox.
struct Game {
    sidecar: Sidecar,
    site: Site,
    server: Arc<Mutex<Server>>,
}

impl Game {
    fn new(has_sessions: bool) -> Self {
        let server = Arc::new(Mutex::new(Server { has_sessions, ..Server::default() }));
        let shared = server.clone();
        let answer = async move |method: Method, headers: HeaderMap, body: String| {
            shared.lock().unwrap().answer(&method, &headers, &body)
        };
        let url = serve(axum::Router::new().fallback(answer));
        let site = front_desk::site(&format!(
            "rollouts.timeout = '3s'\nsandboxes.own = {{ url = '{url}/?key={SECRET}', protocol = 'mcp' }}"
        ));
        let sidecar = site.serve("http://127.0.0.1:0");
        let task = site.rows("tasks").into_iter().find(|task| task["split"] == "held-out").unwrap();
        let reset = sidecar.post("env/reset", &json!({"rollout": "r", "task": task["id"], "seed": 7}));
        assert_eq!(reset.status(), 200);
        Self { sidecar, site, server }
    }

    fn step(&self, turn: usize, message: &Value) -> Value {
        self.sidecar
            .post("env/step", &json!({"rollout": "r", "turn": turn, "message": message}))
            .json()
            .unwrap()
    }

    fn result(&self, turn: usize, tool: &str) -> Value {
        let answer = self.step(turn, &call(tool, json!({})));
        assert!(answer["messages"].is_array(), "{answer}");
        answer["messages"][0].clone()
    }

    /// Gives the error.
    fn fail(&self, turn: usize, fault: impl IntoResponse) -> String {
        self.server.lock().unwrap().fault = Some(fault.into_response());
        self.step(turn, &call("lock", json!({}))).to_string()
    }

    fn restart(self) -> Self {
        self.sidecar.terminate();
        self.sidecar.await_exit();
        Self { sidecar: self.site.serve("http://127.0.0.1:0"), ..self }
    }

    fn log(&self) -> Vec<String> {
        std::mem::take(&mut self.server.lock().unwrap().log)
    }
}

#[test]
fn a_rollout_has_one_session_in_the_revision_that_the_server_chose() {
    let game = Game::new(true);
    assert_eq!(game.result(0, "find_guest")["content"], "Room 12");
    let refused = game.result(1, "call_taxi");
    assert_eq!((&refused["content"], &refused["is_error"]), (&json!("Where to?"), &json!(true)));
    assert_eq!(game.step(2, &json!({"role": "assistant", "content": "Sorry."}))["done"], true);
    assert_eq!(game.log(), ["1 find_guest", "1 call_taxi", "1 deleted"]);
    let rollout: Value = serde_json::from_str(&game.site.run(&["rollout", "r", "--json"])).unwrap();
    assert_eq!(rollout["read_only_hints"], json!({"find_guest": true}));
}

#[test]
fn a_new_session_gets_the_earlier_calls_after_a_failure_or_a_restart() {
    let game = Game::new(true);
    game.result(0, "find_guest");
    assert_says(game.fail(1, StatusCode::NOT_FOUND), "sandbox own: it answered 404");
    assert_eq!(game.log(), ["1 find_guest", "1 lock", "1 deleted"]);
    game.result(1, "lock");
    assert_eq!(game.log(), ["2 find_guest", "2 lock"]);
    let game = game.restart();
    game.result(2, "warm");
    let log = game.log();
    assert_eq!(log[log.len() - 4..], ["2 deleted", "3 find_guest", "3 lock", "3 warm"]);
}

#[test]
fn a_server_with_no_sessions_gets_only_the_failed_turn_again_and_is_never_quoted() {
    let game = Game::new(false);
    game.result(0, "find_guest");
    let huge = "a".repeat(17 << 20);
    let event_stream = [("content-type", "text/event-stream")];
    let faults = [
        ((StatusCode::BAD_REQUEST, SECRET).into_response(), "it answered 400"),
        ((StatusCode::BAD_GATEWAY, SECRET).into_response(), "it answered 502"),
        (Redirect::temporary("/elsewhere").into_response(), "it answered 307"),
        (Json(SECRET).into_response(), "no MCP response"),
        (Json(&huge).into_response(), "over 16 MiB"),
        ((event_stream, format!("data: {huge}\n\n")).into_response(), "over 16 MiB"),
        ((event_stream, format!("data: {SECRET}\n\n")).into_response(), "broke off"),
        (StatusCode::ACCEPTED.into_response(), "rollouts.timeout"),
    ];
    for (fault, complaint) in faults {
        game.log();
        let error = game.fail(1, fault);
        assert_says(&error, complaint);
        assert!(!error.contains(SECRET), "{error}");
        assert_eq!(game.log(), ["- lock"]);
    }
    assert!(!game.sidecar.log().contains(SECRET));
    let game = game.restart();
    game.result(1, "lock");
    assert_eq!(game.log(), ["- lock"]);
}
