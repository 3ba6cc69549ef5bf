//! A tiny agent and its guests. A guest asks "VERB room N", and the right tool is the verb.

use serde_json::{Value, json};

use super::{Sidecar, call_id};

pub const TOOLS: [&str; 3] = ["dim", "lock", "warm"];

pub fn action(tool: &str, room: u64) -> Value {
    let function = json!({"name": tool, "arguments": json!({"room": room}).to_string()});
    json!({"role": "assistant", "content": null, "tool_calls": [{"id": "1", "type": "function", "function": function}]})
}

/// The verb and the room of a guest's first message.
pub fn request(messages: &Value) -> (&str, u64) {
    let users = messages.as_array().unwrap().iter().filter(|message| message["role"] == "user");
    let first =
        users.map(|it| it["content"].as_str().unwrap()).find(|it| !it.starts_with("Example, ")).unwrap();
    let first = first.split_once("End of the examples.]\n\n").map_or(first, |(_, own)| own);
    let (verb, room) = first.split_once(" room ").unwrap_or(("", "0"));
    (verb, room.lines().next().unwrap().parse().unwrap())
}

pub fn opening(verb: &str, room: u64) -> Value {
    let tools = TOOLS.map(|name| json!({"type": "function", "function": {"name": name}}));
    let messages = [json!({"role": "user", "content": format!("{verb} room {room}")})];
    json!({"model": "base", "temperature": 0, "tools": tools, "user": format!("guest {room}"), "messages": messages})
}

/// Plays one conversation until it is recorded. True if the agent was right the first time.
pub fn visit(sidecar: &Sidecar, verb: &str, room: u64) -> bool {
    let mut chat = opening(verb, room);
    let mut attempts = 0;
    loop {
        attempts += 1;
        let reply = sidecar.chat(&chat).json::<Value>().unwrap()["choices"][0]["message"].take();
        let is_right = reply["tool_calls"][0]["function"]["name"] == verb;
        let reaction = if is_right { "Lovely, thank you" } else { "No, that is wrong" };
        let result = json!({"role": "tool", "tool_call_id": "1", "content": "done"});
        chat["messages"].as_array_mut().unwrap().extend([
            reply,
            result,
            json!({"role": "user", "content": reaction}),
        ]);
        if is_right {
            sidecar.call(&call_id(&sidecar.chat(&chat)));
            return attempts == 1;
        }
    }
}

/// A line for `outrigger import`: the agent calls `tool`, and the guest may have the last word.
pub fn episode(verb: &str, room: u64, tool: &str, reaction: Option<&str>) -> Value {
    let mut episode = opening(verb, room);
    let messages = episode["messages"].as_array_mut().unwrap();
    messages.extend([action(tool, room), json!({"role": "tool", "tool_call_id": "1", "content": "done"})]);
    messages.extend(reaction.map(|text| json!({"role": "user", "content": text})));
    episode["id"] = room.into();
    episode
}

pub fn tool_failure(room: u64) -> Value {
    let mut episode = episode("warm", room, "warm", None);
    episode["messages"][2]["content"] = format!("Error: boiler {room} is cold").into();
    episode
}

/// Episodes in which the agent was right, and was thanked.
pub fn good_episodes(rooms: std::ops::Range<u64>) -> Vec<Value> {
    let verb = |room| TOOLS[room as usize % TOOLS.len()];
    rooms.map(|room| episode(verb(room), room, verb(room), Some("Thanks"))).collect()
}

pub fn corrected_episodes(verb: &str, rooms: std::ops::Range<u64>) -> Vec<Value> {
    rooms.map(|room| corrected_episode(verb, room)).collect()
}

/// A line for `outrigger import`, in which the agent locked a room and was then corrected.
pub fn corrected_episode(verb: &str, room: u64) -> Value {
    let mut episode = opening(verb, room);
    let [correction, thanks] =
        ["No, that is wrong", "Thanks"].map(|text| json!({"role": "user", "content": text}));
    episode["messages"].as_array_mut().unwrap().extend([
        action("lock", room),
        correction,
        action(verb, room),
        thanks,
    ]);
    episode["id"] = room.into();
    episode
}

/// Guests add a second line, with their name, their account and a word that only they use.
pub fn with_own_words(mut episode: Value) -> Value {
    let room = episode["id"].as_u64().unwrap();
    let own =
        format!("\nI am Zeph{}, of account {}. It is quux{}", letters(room), 7_390_000 + room, letters(room));
    let first = episode["messages"][0]["content"].as_str().unwrap().to_owned() + &own;
    episode["messages"][0]["content"] = first.into();
    episode
}

pub fn letters(room: u64) -> String {
    room.to_string().bytes().map(|digit| (digit + 50) as char).collect()
}
