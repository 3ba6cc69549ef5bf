use serde_json::json;

use super::*;
use crate::model::{Message, Usage};

const PROTOCOLS: [Protocol; 3] = [Protocol::Chat, Protocol::Responses, Protocol::Messages];

pub fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub fn parse(protocol: Protocol, events: &[Value]) -> Reply {
    Reply::parse(protocol, stream(events).as_bytes())
}

pub fn delta(index: usize, delta: Value) -> Value {
    json!({"choices": [{"index": index, "delta": delta}]})
}

fn text_event(protocol: Protocol, text: &str) -> Value {
    match protocol {
        Protocol::Chat => delta(0, json!({"content": text})),
        Protocol::Responses => {
            json!({"type": "response.output_text.delta", "output_index": 0, "delta": text})
        }
        Protocol::Messages => json!({"type": "content_block_delta", "index": 0, "delta": {"text": text}}),
    }
}

fn last_event(protocol: Protocol) -> Value {
    match protocol {
        Protocol::Chat => json!({"choices": [{"finish_reason": "stop"}]}),
        Protocol::Responses => json!({"type": "response.completed", "response": {"output": []}}),
        Protocol::Messages => json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
    }
}

fn tool_piece(index: Value, id: Value, name: &str, arguments: &str) -> Value {
    delta(
        0,
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

fn arguments(reply: &Reply) -> Vec<&str> {
    reply.output[0].tool_calls.iter().map(|call| call.function.arguments.as_str()).collect()
}

#[test]
fn a_stream_needs_no_done_but_is_not_complete_if_it_stops_early() {
    for protocol in PROTOCOLS {
        let body = stream(&[text_event(protocol, "né"), last_event(protocol)]);
        for end in 0..body.trim_end().len() {
            assert!(!Reply::parse(protocol, &body.as_bytes()[..end]).complete, "{protocol:?} cut at {end}");
        }
        let reply = Reply::parse(protocol, body.as_bytes());
        assert_eq!((reply.complete, reply.finish_reasons), (true, vec!["stop".into()]));
    }
}

#[test]
fn done_completes_a_chat_stream_with_no_finish_reason() {
    let body = stream(&[text_event(Protocol::Chat, "a")]) + "data: [DONE]\n\n";
    assert!(Reply::parse(Protocol::Chat, body.as_bytes()).complete);
    assert!(!Reply::parse(Protocol::Chat, b"data: [DONE]\n\n").complete);
}

#[test]
fn tool_calls_with_one_index_or_none_stay_apart() {
    for index in [json!(0), json!(null)] {
        let piece = |id, arguments| tool_piece(index.clone(), id, "", arguments);
        let events = [piece(json!("a"), "1"), piece(json!("b"), "2"), piece(json!(null), "3")];
        assert_eq!(arguments(&parse(Protocol::Chat, &events)), ["1", "23"]);
        let without_id = tool_piece(index, json!(""), "f", "{}");
        assert_eq!(arguments(&parse(Protocol::Chat, &[without_id.clone(), without_id])), ["{}", "{}"]);
    }
}

#[test]
fn a_hundred_thousand_tool_call_deltas_each_find_their_call() {
    let opening = (0..50_000).map(|index| tool_piece(json!(index), json!(format!("c{index}")), "f", "["));
    let closing = (0..50_000).map(|index| tool_piece(json!(index), json!(null), "", "]"));
    let reply = parse(Protocol::Chat, &opening.chain(closing).collect::<Vec<_>>());
    assert!(arguments(&reply) == ["[]"; 50_000]);
}

#[test]
fn interleaved_choices_keep_their_own_text_and_finish_reason() {
    let text = |index, text| delta(index, json!({"content": text}));
    let end = |index, reason| json!({"choices": [{"index": index, "finish_reason": reason}]});
    let events = [text(1, "b"), text(0, "a"), text(1, "B"), end(1, "length"), text(0, "A"), end(0, "stop")];
    let reply = parse(Protocol::Chat, &events);
    assert_eq!(reply.output.iter().map(Message::text).collect::<Vec<_>>(), ["aA", "bB"]);
    assert_eq!(reply.finish_reasons, ["stop", "length"]);
    assert!(!parse(Protocol::Chat, &events[..5]).complete);
}

#[test]
fn chunks_with_no_choices_give_the_last_usage_and_no_empty_id() {
    let first = json!({"id": "", "choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 1}});
    let last = json!({"id": "", "choices": [], "usage": {"completion_tokens": 20}});
    let reply = parse(Protocol::Chat, &[first, text_event(Protocol::Chat, "a"), last]);
    assert_eq!(reply.usage, Usage { input_tokens: Some(7), output_tokens: Some(20) });
    assert_eq!((reply.output[0].text().as_str(), reply.id), ("a", None));
    assert_eq!(parse(Protocol::Chat, &[]).usage, Usage::default());
}

#[test]
fn anthropic_usage_is_a_running_total_that_includes_cached_tokens() {
    let usage = json!({"input_tokens": 7, "cache_read_input_tokens": 100, "output_tokens": 1});
    let total =
        |count| json!({"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": count}});
    let events = [json!({"type": "message_start", "message": {"usage": usage}}), total(9), total(20)];
    assert_eq!(
        parse(Protocol::Messages, &events).usage,
        Usage { input_tokens: Some(107), output_tokens: Some(20) }
    );
}

#[test]
fn an_error_event_keeps_the_text_before_it() {
    for (protocol, error) in [
        (Protocol::Chat, r#"data: {"error":{"message":"overloaded"}}"#),
        (Protocol::Chat, "event: error\ndata: overloaded"),
        (Protocol::Responses, r#"data: {"type":"error","code":"server_error"}"#),
        (Protocol::Responses, r#"data: {"type":"response.failed","response":{"output":[]}}"#),
        (Protocol::Messages, "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}"),
    ] {
        let reply = Reply::parse(protocol, (stream(&[text_event(protocol, "Half")]) + error).as_bytes());
        assert_eq!((reply.failed, reply.complete, reply.output[0].text().as_str()), (true, false, "Half"));
    }
}

#[test]
fn an_error_body_has_no_output() {
    for protocol in PROTOCOLS {
        let reply = Reply::parse(protocol, br#"{"error":{"message":"no"}}"#);
        assert_eq!(reply, Reply { failed: true, ..Reply::default() });
    }
}

#[test]
fn a_response_completed_with_no_output_is_built_from_its_items() {
    let call = json!({"type": "function_call", "id": "item", "call_id": "c", "name": "f", "arguments": "{}"});
    let done = json!({"type": "response.output_item.done", "output_index": 1, "item": call});
    let reply = parse(
        Protocol::Responses,
        &[text_event(Protocol::Responses, "a"), done, last_event(Protocol::Responses)],
    );
    assert_eq!((reply.output[0].text().as_str(), reply.output[0].tool_calls[0].id.as_str()), ("a", "c"));
    assert_eq!(reply.finish_reasons, ["tool_calls"]);
}

#[test]
fn broken_characters_do_not_lose_an_event() {
    for protocol in PROTOCOLS {
        let body = stream(&[text_event(protocol, "@")]);
        let (before, after) = body.split_once('@').unwrap();
        let body = [before.as_bytes(), b"a\\ud83d\\u0000\xffb", after.as_bytes()].concat();
        assert_eq!(Reply::parse(protocol, &body).output[0].text(), "a\u{fffd}\0\u{fffd}b");
    }
}

#[test]
fn events_after_a_huge_line_are_still_read() {
    let huge = "x".repeat(8 << 20);
    for protocol in PROTOCOLS {
        let reply =
            parse(protocol, &[text_event(protocol, &huge), text_event(protocol, "!"), last_event(protocol)]);
        assert!(reply.complete && reply.output[0].text().strip_suffix('!') == Some(&huge));
    }
}

#[test]
fn a_refusal_is_kept_out_of_the_content() {
    let item = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    for (protocol, body) in [
        (Protocol::Chat, json!({"choices": [{"message": {"content": null, "refusal": "No."}}]})),
        (Protocol::Responses, json!({"output": [item]})),
    ] {
        let output = Reply::parse(protocol, body.to_string().as_bytes()).output;
        assert_eq!(json!(output), json!([{"role": "assistant", "content": "", "refusal": "No."}]));
    }
}
