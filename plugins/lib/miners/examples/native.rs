//! Mines episodes outside the sandbox, as a baseline for its speed.
//!
//! `native FILE...` reads JSON Lines of `tools` and `messages` in OpenAI's chat form. It prints each
//! episode's findings as a line of JSON, and then the seconds that one pass over them all takes.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use outrigger_plugin::{Episode, Finding, Message, Role, Tool, ToolCall};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let mut episodes = Vec::new();
    for path in std::env::args().skip(1) {
        let lines = std::fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
        for (number, line) in (1..).zip(lines.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let line = serde_json::from_str(line).map_err(|error| format!("{path}:{number}: {error}"))?;
            episodes.push(episode(&line));
        }
    }
    let started = Instant::now();
    let mined: Vec<_> = episodes.iter().map(|episode| miners::findings(black_box(episode))).collect();
    let seconds = started.elapsed().as_secs_f64();
    for (episode, findings) in episodes.iter().zip(&mined) {
        println!("{}", json!({"id": episode.id, "findings": findings.iter().map(row).collect::<Value>()}));
    }
    println!("{}", json!({"episodes": episodes.len(), "seconds": seconds}));
    Ok(())
}

fn row(finding: &Finding) -> Value {
    json!({"turn": finding.turn, "kind": finding.kind, "weight": finding.weight, "quote": finding.quote})
}

fn episode(line: &Value) -> Episode {
    let messages: Vec<_> = list(&line["messages"]).map(message).collect();
    let replies = (0..).zip(&messages).filter(|(_, it)| it.role == Role::Assistant).map(|(turn, _)| turn);
    let tool = |tool: &Value| Tool {
        name: text(&tool["function"]["name"]),
        description: text(&tool["function"]["description"]),
        parameters: text(&tool["function"]["parameters"]),
    };
    Episode {
        id: text(&line["id"]),
        agent: "default".into(),
        tools: list(&line["tools"]).map(tool).collect(),
        rules: Vec::new(),
        replies: replies.collect(),
        messages,
        feedback: Vec::new(),
    }
}

fn message(message: &Value) -> Message {
    let call = |call: &Value| ToolCall {
        id: text(&call["id"]),
        name: text(&call["function"]["name"]),
        arguments: text(&call["function"]["arguments"]),
    };
    Message {
        role: match message["role"].as_str() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("tool") => Role::Tool,
            _ => Role::System,
        },
        text: text(&message["content"]),
        tool_calls: list(&message["tool_calls"]).map(call).collect(),
        tool_call_id: message["tool_call_id"].as_str().map(String::from),
        is_error: false,
        is_cut: false,
        is_refusal: false,
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
