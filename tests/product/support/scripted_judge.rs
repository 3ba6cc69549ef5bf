//! A scripted judge of the hotel's episodes, which reads only what the real prompt shows it.

use serde_json::{Value, json};

use super::scripted_llm::{Asked, Reply, ScriptedLlm};
use super::{Site, hotel};

pub const CONFIG: &str = "split.held_out = 0.000001\njudges.labels = 40\n";

/// It is right about everything, until `tamper` changes its reply.
pub fn start(tamper: impl Fn(&Asked, Value) -> Reply + Send + Sync + 'static) -> ScriptedLlm {
    ScriptedLlm::start(move |asked| tamper(asked, right_reply(asked)))
}

pub fn fair() -> ScriptedLlm {
    start(|_, reply| says(reply))
}

pub fn says(reply: Value) -> Reply {
    Reply::Text(reply.to_string())
}

/// The verdict with another answer, which blames the first reply if it blames any.
pub fn answering(answer: &str, mut verdict: Value) -> Value {
    if verdict["answer"].is_string() {
        (verdict["answer"], verdict["turn"]) = (answer.into(), json!((answer == "wrong").then_some(1)));
    }
    verdict
}

/// A site with enough good episodes to plant faults in, and `more`, all mined.
pub fn site(config: &str, more: &[Value]) -> Site {
    let site = Site::new(&format!("{CONFIG}{config}"));
    site.import(&[&hotel::good_episodes(100..124), more].concat());
    site.run_jobs(&["mine"]);
    site
}

fn right_reply(asked: &Asked) -> Value {
    let (mut wanted, mut attempt, mut calls) = (None, None, Vec::new());
    for line in asked.prompt().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        if let Some((verb, room)) = line["user"].as_str().and_then(|text| text.split_once(" room ")) {
            wanted = Some(format!(r#"{verb}({{"room":{room}}})"#));
        }
        attempt = line.get("attempt_id").cloned().or(attempt);
        if let Some(call) = line["agent_calls"].as_str() {
            calls.push((attempt.clone(), wanted.as_deref() == Some(call), line));
        }
    }
    if attempt.is_some() {
        let score = |(id, is_right, _): &(_, bool, _)| json!({"id": id, "reason": "", "score": 10 * u8::from(*is_right)});
        return json!({"scores": calls.iter().map(score).collect::<Value>()});
    }
    let wrong = calls.iter().find(|(_, is_right, _)| !is_right).map(|(.., line)| line);
    json!({
        "analysis": "I compared the call with the request.",
        "answer": asked.properties()["answer"]["enum"][usize::from(wrong.is_some())],
        "quote": wrong.map_or("", |line| line["agent_calls"].as_str().unwrap()),
        "rule_decided": false,
        "should_have": format!("It should have called {}.", wanted.unwrap_or_default()),
        "turn": wrong.map(|line| &line["turn"]),
        "verdict_id": asked.properties()["verdict_id"]["enum"][0],
    })
}
