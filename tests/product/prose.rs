//! From complaints about replies in words to tasks, and to examples that show no passage.

use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::{Site, assert_says, hotel, serve};

const SECRET: &str = "salaries are frozen";

fn request(number: u64, ask: &str) -> String {
    let (place, warden) = (hotel::letters(number), 1000 + number);
    format!("[D{number}] The warden of the {place} wing has the badge {warden}. Note that {SECRET}.\n\n{ask}")
}

fn question(number: u64) -> String {
    request(number, "Which badge has the warden of the wing?")
}

fn chat(number: u64) -> Value {
    let (reply, complaint) = match number % 2 {
        0 => (format!("Badge {}", 1000 + number), format!("Bitte [D{number}] ans Ende.")),
        _ => ("Badge 5".into(), format!("Falsch, da steht {}.", 1000 + number)),
    };
    let messages = json!([
        {"role": "user", "content": question(number)},
        {"role": "assistant", "content": reply},
        {"role": "user", "content": complaint},
    ]);
    json!({"id": number, "user": format!("user-{number}"), "model": "small", "temperature": 0, "messages": messages})
}

/// It answers a question rightly, and cites its page if an earlier turn does. It describes at length otherwise.
fn imitate(messages: &[Value]) -> String {
    let text = |message: &Value| message["content"].as_str().unwrap().to_owned();
    let last = text(messages.last().unwrap());
    let cites = messages.iter().any(|it| it["role"] == "assistant" && text(it).ends_with(']'));
    let label = last.split(' ').next().filter(|_| cites).unwrap_or_default();
    match last.split_once("badge ") {
        Some((_, rest)) if cites || last.contains('?') => format!("Badge {} {label}", &rest[..4]),
        _ => "The wing has a warden. ".repeat(8),
    }
}

/// Its address, and the last request that it got.
fn imitator() -> (String, Arc<Mutex<Value>>) {
    let last = Arc::<Mutex<Value>>::default();
    let noted = last.clone();
    let chat = async move |Json(request): Json<Value>| {
        let message =
            json!({"role": "assistant", "content": imitate(request["messages"].as_array().unwrap())});
        *noted.lock().unwrap() = request;
        Json(json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}))
    };
    let listing = get(async || Json(json!({"data": [{"id": "small"}]})));
    (serve(Router::new().route("/v1/models", listing).route("/v1/chat/completions", post(chat))), last)
}

#[test]
fn complaints_teach_a_manner_by_examples_to_their_own_kind_of_request() {
    let (model, last_request) = imitator();
    let site = Site::new(
        "gate.promote = true\nrelease = { shadow_calls = 0, canary_sources = 0 }\nanchors.per_kind = 8",
    );
    site.import(&Vec::from_iter((100..150).map(chat)));
    let sidecar = site.serve(&model);
    assert_says(site.run(&["learn", "--method", "examples"]), "promote");

    let wish = site
        .rows("modes")
        .into_iter()
        .find(|it| it["name"] == "wish for questions: ends with {source}")
        .unwrap();
    assert_says(&wish["summary"], "ends with its passage's label");
    let answer = |content: String| {
        let reply =
            sidecar.chat(&json!({"model": "small", "messages": [{"role": "user", "content": content}]}));
        reply.json::<Value>().unwrap()["choices"][0]["message"]["content"].take()
    };
    assert_eq!(answer(question(777)), "Badge 1777 [D777]");
    let example = last_request.lock().unwrap()["messages"][0].to_string();
    assert!(example.contains("has the badge") && !example.contains("salaries"), "{example}");
    assert_says(answer(request(777, "Say more of the wing.")), "The wing has a warden. The wing");
}
