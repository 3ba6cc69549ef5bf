use serde_json::{Value, json};

use super::translate;
use crate::wire::{Protocol, Request};

/// The request in chat's form, as a task made from it holds it.
fn read(protocol: Protocol, body: &Value) -> Value {
    let Request { model, system, messages, tools, sampling, .. } =
        Request::parse(protocol, body.to_string().as_bytes()).unwrap();
    let mut request = Value::Object(sampling);
    request["model"] = json!(model);
    request["messages"] = json!([system, messages].concat());
    request["tools"] = json!(tools);
    request
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn call(id: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": "look", "arguments": "{\"at\":1}"}})
}

#[test]
fn a_request_to_anthropic_is_written_as_it_was_read() {
    let picture =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let letter =
        json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Dear"}});
    let request = json!({
        "model": "m", "max_tokens": 2000, "stop_sequences": ["END"], "top_k": 5,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {"type": "object"}}},
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": true},
        "tools": [{"name": "look", "input_schema": {"type": "object"}}, {"type": "bash_20250124", "name": "bash"}],
        "system": [{"type": "text", "text": "Help.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [text("See"), picture, letter]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "", "signature": "c2ln"},
                {"type": "redacted_thinking", "data": "ZGF0YQ=="},
                text("Looking."),
                {"type": "tool_use", "id": "a", "name": "look", "input": {"at": 1}},
                {"type": "tool_use", "id": "b", "name": "look", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "red"},
                {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true},
                text("Go on."),
            ]},
        ],
    });
    assert_eq!(translate(Protocol::Messages, read(Protocol::Messages, &request)), request);
}

#[test]
fn a_request_to_responses_is_written_as_it_was_read() {
    let picture = json!({"type": "input_image", "image_url": "https://example.com/a.png", "detail": "auto"});
    let request = json!({
        "model": "m", "max_output_tokens": 2000, "store": false, "parallel_tool_calls": false,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "name": "o", "schema": {}, "strict": true}, "verbosity": "low"},
        "tool_choice": {"type": "function", "name": "look"},
        "tools": [{"type": "function", "name": "look", "parameters": {}, "strict": false}, {"type": "custom", "name": "sql"}],
        "instructions": "Help.",
        "input": [
            {"type": "message", "role": "developer", "content": "Be brief."},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "See"}, picture]},
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"},
            {"type": "message", "role": "assistant", "content": "Looking."},
            {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "b", "name": "sql", "input": "select 1"},
            {"type": "function_call_output", "call_id": "a", "output": "red"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "1"},
        ],
    });
    let in_chat_form = read(Protocol::Responses, &request);
    assert_eq!(translate(Protocol::Responses, in_chat_form.clone()), request);
    for other in [Protocol::Chat, Protocol::Messages] {
        assert!(!translate(other, in_chat_form.clone()).to_string().contains("c2ln"), "{other:?}");
    }
}

#[test]
fn no_tool_that_the_provider_would_run_is_offered() {
    let hosted = json!([
        {"type": "mcp", "server_url": "https://example.com"},
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "shell", "environment": {"type": "container_auto"}},
        {"type": "a_new_kind"},
    ]);
    let request =
        json!({"messages": [], "tools": hosted, "tool_choice": "required", "parallel_tool_calls": false});
    for protocol in [Protocol::Chat, Protocol::Responses, Protocol::Messages] {
        assert!(!translate(protocol, request.clone()).to_string().contains("tool"), "{protocol:?}");
    }
    let own = json!({"type": "function", "name": "look"});
    let request = json!({"messages": [], "tools": [own, hosted[0]], "tool_choice": {"type": "mcp"}});
    assert_eq!(translate(Protocol::Responses, request), json!({"tools": [own], "input": [], "store": false}));
}

#[test]
fn any_history_gives_anthropic_no_blank_turn_and_each_result_its_own_call() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut messages = vec![json!({"role": "user", "content": "Hi"})];
        for _ in 0..random.usize(1..6) {
            let ids =
                Vec::from_iter((0..random.usize(..4)).map(|_| random.choice(["1", "", "a.b", "x"]).unwrap()));
            let calls = Vec::from_iter(ids.iter().map(|id| call(id)));
            messages.push(json!({"role": "assistant", "content": random.choice(["", " ", "Well."]), "tool_calls": calls}));
            messages
                .extend(ids.iter().map(|id| json!({"role": "tool", "tool_call_id": id, "content": "ok"})));
            messages.push(json!({"role": "user", "content": random.choice(["", "More"])}));
        }
        let written = translate(Protocol::Messages, json!({"messages": messages}));
        let mut seen = std::collections::HashSet::new();
        let mut unanswered = Vec::new();
        for (turn, role) in
            written["messages"].as_array().unwrap().iter().zip(["user", "assistant"].iter().cycle())
        {
            let blocks = turn["content"].as_array().unwrap();
            let field = |key| Vec::from_iter(blocks.iter().filter_map(|block| block[key].as_str()));
            assert!(turn["role"] == *role && !blocks.is_empty(), "{written}");
            assert!(field("text").iter().all(|text| !text.trim().is_empty()), "{written}");
            assert_eq!(field("tool_use_id"), std::mem::replace(&mut unanswered, field("id")), "{written}");
            assert!(
                unanswered.iter().all(|id| !id.is_empty() && !id.contains('.') && seen.insert(*id)),
                "{written}"
            );
        }
        assert!(unanswered.is_empty());
    }
}
