//! A job of two turns at the hotel. A guest is named, so the agent must look their room up and then warm it.

use serde_json::{Value, json};

use super::Site;
use super::scripted_llm::{Asked, Reply, ScriptedLlm};

pub const GUESTS: std::ops::Range<u64> = 100..140;

pub fn call(tool: &str, arguments: Value) -> Value {
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    json!({"role": "assistant", "content": null, "tool_calls": [{"id": "1", "type": "function", "function": function}]})
}

fn name(guest: u64) -> String {
    guest.to_string().bytes().fold("Mx".into(), |name, digit| format!("{name}{}o", (digit + 50) as char))
}

/// The guest that a conversation is about.
pub fn guest_in(messages: &Value) -> &str {
    let request = messages[0]["content"].as_str().unwrap();
    request.split_once("room of ").unwrap().1.split('.').next().unwrap()
}

pub fn look_up(messages: &Value) -> Value {
    call("find_guest", json!({"name": guest_in(messages)}))
}

/// The agent locks the room, is corrected, and warms it.
pub fn episode(guest: u64) -> Value {
    let room = guest * 37;
    let said = |text: &str| json!({"role": "user", "content": text});
    let result = |text: String| json!({"role": "tool", "tool_call_id": "1", "content": text});
    let messages = json!([
        said(&format!("Please warm the room of {}.", name(guest))),
        call("find_guest", json!({"name": name(guest)})),
        result(json!({"name": name(guest), "room": room}).to_string()),
        call("lock", json!({"room": room})),
        result(format!("Room {room} is locked.")),
        said("No, that is wrong"),
        call("warm", json!({"room": room})),
        result(format!("Room {room} is warm.")),
        said("Thanks"),
    ]);
    let tools = ["find_guest", "lock", "warm", "call_taxi"]
        .map(|name| json!({"type": "function", "function": {"name": name}}));
    json!({"id": guest, "user": format!("guest {guest}"), "model": "base", "tools": tools, "messages": messages})
}

/// `base` warms the room for an even seed, or when it has a hint. `expert` always does, and `dunce` only with a hint.
pub fn model() -> ScriptedLlm {
    ScriptedLlm::start(|Asked { body, .. }| {
        let (messages, seed) = (body["messages"].as_array().unwrap(), body["seed"].as_u64().unwrap());
        let found =
            messages.iter().find_map(|it| serde_json::from_str::<Value>(it["content"].as_str()?).ok());
        let choice = |index: u64| {
            let is_right = body["model"] == "expert"
                || body["messages"].to_string().contains("Hint: ")
                || body["model"] == "base" && (seed + index).is_multiple_of(2);
            let message = match &found {
                Some(found) => call(if is_right { "warm" } else { "lock" }, json!({"room": found["room"]})),
                None => look_up(&body["messages"]),
            };
            json!({"index": index, "message": message, "finish_reason": "tool_calls"})
        };
        let choices: Value = (0..body["n"].as_u64().unwrap()).map(choice).collect();
        Reply::Body(json!({"choices": choices, "usage": {"prompt_tokens": 100, "completion_tokens": 10}}))
    })
}

pub fn site_of(episodes: &[Value], config: &str) -> Site {
    let site = Site::new(config);
    site.import(episodes);
    site.run_jobs(&["mine", "draft", "simulate", "synthesize"]);
    site
}

pub fn site(config: &str) -> Site {
    site_of(&GUESTS.map(episode).collect::<Vec<_>>(), config)
}
