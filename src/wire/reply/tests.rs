use serde_json::json;

use super::*;

fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn parse(events: &[Value]) -> ChatReply {
    ChatReply::parse(stream(events).as_bytes())
}

fn delta(index: usize, delta: Value) -> Value {
    json!({"choices": [{"index": index, "delta": delta}]})
}

#[test]
fn a_stream_cut_into_any_pieces_equals_the_whole_reply() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (mut choices, mut queues) = (Vec::new(), Vec::new());
        for index in 0..random.usize(1..4) {
            let mut pieces = || -> Vec<String> {
                let count = random.usize(1..5);
                (0..count)
                    .map(|_| ["a", "é", "🦀", "\n\n", "\"", "data: "][random.usize(..6)].into())
                    .collect()
            };
            let (text, arguments) = (pieces(), pieces());
            let call = |arguments: &str| json!([{"index": 0, "id": "c", "function": {"name": "f", "arguments": arguments}}]);
            choices.push(
                json!({"message": {"content": text.concat(), "tool_calls": call(&arguments.concat())}}),
            );
            let mut queue: Vec<_> =
                text.iter().map(|piece| delta(index, json!({"content": piece}))).collect();
            queue.extend(arguments.iter().map(|piece| delta(index, json!({"tool_calls": call(piece)}))));
            queue.push(json!({"choices": [{"index": index, "finish_reason": "stop"}]}));
            queues.push(queue);
        }
        let mut events = Vec::new();
        while !queues.is_empty() {
            let chosen = random.usize(..queues.len());
            events.push(queues[chosen].remove(0));
            queues.retain(|queue| !queue.is_empty());
        }
        let whole = ChatReply::parse(json!({"choices": choices}).to_string().as_bytes());
        assert!(whole.complete);
        assert_eq!(parse(&events), whole);
    }
}

#[test]
fn a_stream_that_stops_early_is_not_complete() {
    let events = [delta(0, json!({"content": "né"})), json!({"choices": [{"finish_reason": "stop"}]})];
    let body = stream(&events);
    for end in 0..body.trim_end().len() {
        assert!(!ChatReply::parse(&body.as_bytes()[..end]).complete, "cut at {end}");
    }
    assert!(parse(&events).complete);
}

#[test]
fn tool_calls_with_one_index_or_none_stay_apart() {
    for index in [json!(0), json!(null)] {
        let piece = |id: Value, arguments| {
            delta(
                0,
                json!({"tool_calls": [{"index": index, "id": id, "function": {"arguments": arguments}}]}),
            )
        };
        let reply = parse(&[piece(json!("a"), "1"), piece(json!("b"), "2"), piece(json!(null), "3")]);
        let arguments: Vec<_> =
            reply.output[0].tool_calls.iter().map(|call| &call.function.arguments).collect();
        assert_eq!(arguments, ["1", "23"]);
    }
}

#[test]
fn usage_is_the_last_total_given() {
    let first = json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 1}});
    let reply = parse(&[first, json!({"usage": {"completion_tokens": 20}})]);
    assert_eq!(reply.usage, Usage { input_tokens: Some(7), output_tokens: Some(20) });
    assert_eq!(parse(&[]).usage.output_tokens, None);
}

#[test]
fn an_error_event_keeps_the_text_before_it() {
    let reply = parse(&[delta(0, json!({"content": "Half"})), json!({"error": {"message": "overloaded"}})]);
    assert_eq!((reply.failed, reply.output[0].text().as_str()), (true, "Half"));
}
