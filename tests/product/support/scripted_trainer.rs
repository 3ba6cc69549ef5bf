//! A scripted trainer that speaks the real protocol. All it knows is what the rewards tell it.

use std::collections::BTreeMap;

use reqwest::blocking::Response;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use super::{Sidecar, eventually, hotel};

pub const EMPTY_SAFETENSORS: &[u8] = b"\x02\0\0\0\0\0\0\0{}";

/// Waits for a batch.
pub fn lease(sidecar: &Sidecar) -> Value {
    eventually("a batch", || sidecar.post("leases", &json!({"worker": "scripted"})).json::<Value>().ok())["batch"].take()
}

/// Tries every tool on every task, and gives the best paid tool for each verb. `tamper` may
/// change each task's rewards first.
pub fn learn(sidecar: &Sidecar, batch: &Value, mut tamper: impl FnMut(&mut [f64])) -> Value {
    let post = |path, body| sidecar.post(path, &body).error_for_status().unwrap().json::<Value>().unwrap();
    let mut totals: BTreeMap<String, [f64; 3]> = BTreeMap::new();
    for task in batch["tasks"].as_array().unwrap() {
        let mut verb = String::new();
        let mut rewards = hotel::TOOLS.map(|tool| {
            let rollout = format!("{}.{tool}", task.as_str().unwrap());
            let opening = post("env/reset", json!({"rollout": rollout, "task": task}));
            let (asked, room) = hotel::request(&opening["messages"]);
            verb = asked.into();
            post("env/step", json!({"rollout": rollout, "turn": 0, "message": hotel::action(tool, room)}));
            post("env/score", json!({"rollout": rollout}))["reward"].as_f64().unwrap()
        });
        tamper(&mut rewards);
        totals.entry(verb).or_default().iter_mut().zip(rewards).for_each(|(total, reward)| *total += reward);
    }
    let best =
        |totals: [f64; 3]| hotel::TOOLS.into_iter().zip(totals).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0;
    totals.into_iter().map(|(verb, totals)| (verb, best(totals))).collect()
}

pub fn upload(sidecar: &Sidecar, batch: &Value, config: &Value, weights: &'static [u8]) -> Response {
    let form = Form::new().text("worker", "scripted").text("adapter_config.json", config.to_string());
    let url = format!("{}/api/v1/batches/{}/checkpoint", sidecar.admin_url, batch["id"].as_str().unwrap());
    sidecar
        .http
        .post(url)
        .bearer_auth(&sidecar.token)
        .multipart(form.part("adapter_model.safetensors", Part::bytes(weights)))
        .send()
        .unwrap()
}

/// Gives the new checkpoint's id.
pub fn register(sidecar: &Sidecar, batch: &Value, table: &Value) -> String {
    upload(sidecar, batch, table, EMPTY_SAFETENSORS).json::<Value>().unwrap()["id"].as_str().unwrap().into()
}
