//! What real clients do besides sending a history that grows.

use super::*;
use crate::wire::{Dialect, Spans};

const SUMMARY: &str = "The user asked about the depot, and was told that it opens at ten on Sundays.";

fn in_session(call: CapturedCall) -> CapturedCall {
    CapturedCall { client_headers: vec![("x-session-id".into(), "s".into())], ..call }
}

fn responding(request: &Value, id: &str, output: &Value) -> CapturedCall {
    captured(Protocol::Responses, request, &json!({"id": id, "status": "completed", "output": output}))
}

fn said(id: &str, text: &str) -> Value {
    json!({"type": "message", "id": id, "role": "assistant", "content": text})
}

#[test]
fn a_known_side_call_is_no_turn_and_stores_no_history() {
    let fixture = Fixture::new();
    let first = fixture.call(&["a"], &["b"]);
    let aside = fixture.call(&["a", "b", "[SUGGESTION MODE]"], &["guess"]);
    fixture.call(&["a", "b", "c"], &["d"]);
    assert_eq!(fixture.transcripts(), ["[SUGGESTION MODE] guess", "a b* c d*"]);
    assert_eq!(fixture.parent(&aside), Some((Relation::SideCall, first.id)));
}

#[test]
fn a_turn_that_was_thrown_away_leaves_the_conversation_whole() {
    let fixture = Fixture::new();
    let first = fixture.call(&["a"], &["b"]);
    let aside = fixture.call(&["a", "b", "title?"], &["one"]);
    fixture.call(&["a", "b", "tags?"], &["two"]);
    fixture.call(&["a", "b", "c"], &[]);
    fixture.call(&["a", "b", "c"], &["d"]);
    fixture.restart();
    let last = fixture.call(&["a", "b", "c", "d", "e"], &["f"]);
    assert_eq!(fixture.transcripts(), ["a b tags? two*", "a b title? one*", "a b* c d* e f*"]);
    let aside = fixture.archive().require(&aside.id).unwrap();
    assert_eq!((last.episode, fixture.parent(&aside)), (first.episode, Some((Relation::Branch, first.id))));
    // It may yet go on.
    fixture.call(&["a", "b", "title?", "one", "g"], &["h"]);
    assert!(fixture.transcripts().contains(&"a b title? one* g h*".into()));
}

#[test]
fn a_turn_that_has_feedback_stays_where_it_is() {
    let fixture = Fixture::new();
    fixture.call(&["a"], &["b"]);
    let Call { id, episode, at, .. } = fixture.call(&["a", "b", "c"], &["d"]);
    let feedback =
        Feedback { episode, call: Some(id), score: Some(0.0), correction: None, outcome: None, at };
    fixture.recorder.store.put(&feedback).unwrap();
    fixture.call(&["a", "b", "edited"], &["e"]);
    assert_eq!(fixture.transcripts(), ["a b edited e*", "a b* c d*"]);
}

#[test]
fn a_history_that_was_summarised_goes_on() {
    for asking in ["Summarise this.", "You are performing a CONTEXT CHECKPOINT COMPACTION. Write a summary."]
    {
        let fixture = Fixture::new();
        let first = fixture.call(&["a"], &["b"]);
        fixture.call(&["a", "b", asking], &[]);
        fixture.call(&["a", "b", asking], &[SUMMARY]);
        assert_eq!(fixture.call(&[&format!("So far: {SUMMARY}\nGo on.")], &["c"]).episode, first.episode);
    }
    let fixture = Fixture::new();
    let first = fixture.record(in_session(texts(&["a"], &["b"])));
    let opening = ["Another language model started to solve this problem."];
    assert_eq!(fixture.record(in_session(texts(&opening, &["c"]))).episode, first.episode);
}

#[test]
fn a_prompt_that_quotes_another_calls_reply_is_another_episode() {
    let fixture = Fixture::new();
    let first = fixture.call(&["Summarise this page."], &[SUMMARY]);
    let long = format!("{}\n{SUMMARY}", "another line ".repeat(5));
    fixture.call(&["Summarise this page.", SUMMARY, "Summarise more."], &[&long]);
    assert_ne!(fixture.call(&[&format!("Translate: {SUMMARY}")], &["c"]).episode, first.episode);
}

#[test]
fn a_session_is_one_family() {
    let fixture = Fixture::new();
    let first = fixture.record(in_session(texts(&["a"], &["b"])));
    let second = fixture.record(in_session(texts(&["c"], &["d"])));
    assert_eq!(fixture.parent(&second), Some((Relation::Branch, first.id)));
}

#[test]
fn a_reply_that_comes_back_in_pieces_is_one_turn() {
    let fixture = Fixture::new();
    let ids = ["1", "2", "3", "4"];
    let calls = ids.map(|id| tool_call(id, "{}")["tool_calls"][0].take());
    let mut history = messages(&["a", "b"]);
    fixture.record(replying(&json!(history[..1]), &json!({"content": "b", "tool_calls": calls})));
    for id in ids {
        history.extend([tool_call(id, "{}"), json!({"role": "tool", "tool_call_id": id, "content": id})]);
    }
    fixture.record(chat(&json!({"messages": history}), &["c"]));
    assert_eq!(fixture.transcripts(), ["a b* 1 2 3 4 c*"]);
}

#[test]
fn replies_that_come_back_by_reference_are_put_in_their_places() {
    let fixture = Fixture::new();
    let mut input = Vec::new();
    let mut last = None;
    for (asked, reply) in [("a", "b"), ("c", "d"), ("e", "f")] {
        input.push(json!({"role": "user", "content": asked}));
        last =
            Some(fixture.record(responding(&json!({"input": input}), asked, &json!([said(reply, reply)]))));
        input.push(json!({"type": "item_reference", "id": reply}));
        fixture.restart();
    }
    assert_eq!(fixture.transcripts(), ["a b* c d* e f*"]);
    assert_eq!(fixture.request(&last.unwrap()), ["a", "b", "c", "d", "e"]);
}

#[test]
fn a_background_response_is_recorded_once_when_its_end_is_fetched() {
    let fixture = Fixture::new();
    let record = |call: &CapturedCall| fixture.recorder.record_captured(call, &Metrics::default()).unwrap();
    let queued = json!({"id": "r", "status": "queued", "output": []});
    let asked = captured(Protocol::Responses, &json!({"input": "a", "background": true}), &queued);
    let search = json!({"type": "web_search_call", "action": {"query": "depot"}});
    let ended = responding(&Value::Null, "r", &json!([search, said("m", "b")]));
    let polls = [captured(Protocol::Responses, &Value::Null, &queued), ended];
    record(&asked);
    for poll in polls.map(|poll| CapturedCall { is_poll: true, ..poll }) {
        [&poll, &poll].into_iter().for_each(record);
    }
    assert_eq!(fixture.transcripts(), ["a b*"]);
    let call: Call = fixture.archive().require(&asked.id).unwrap();
    assert_eq!(call.output[0].other_fields[VENDOR_FIELDS], json!({"hosted_tools": [search]}));
}

#[test]
fn what_a_vendor_adds_to_a_stream_is_kept() {
    let event = |choice| format!("data: {}\n\n", json!({"citations": ["u"], "choices": [choice]}));
    let usage = json!({"prompt_tokens": 4, "completion_tokens": 2});
    let stream = event(json!({"delta": {"content": "b", "reasoning_details": [{"data": "x"}]}}))
        + &event(json!({"finish_reason": "stop", "usage": usage}));
    let call = Fixture::new().record(CapturedCall { reply: stream.into(), ..texts(&["a"], &[]) });
    let kept = json!({"citations": ["u"], "reasoning_details": [{"data": "x"}]});
    assert_eq!((&call.output[0].other_fields[VENDOR_FIELDS], call.usage.input_tokens), (&kept, Some(4)));
}

#[test]
fn native_apis_give_the_same_conversation() {
    let geminis = [
        json!({"role": "user", "parts": [{"text": "a"}]}),
        json!({"role": "model", "parts": [{"text": "b"}]}),
        json!({"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}}]}),
        json!({"role": "user", "parts": [{"function_response": {"name": "f", "response": "c"}}]}),
    ];
    let candidate =
        |content: &Value, reason| json!({"candidates": [{"content": content, "finishReason": reason}]});
    let ollamas = [
        json!({"role": "user", "content": "a"}),
        json!({"role": "assistant", "content": "b", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}),
        json!({"role": "tool", "content": "c", "tool_name": "f"}),
    ];
    let bedrocks = [
        json!({"role": "user", "content": [{"text": "a"}, {"cachePoint": {}}]}),
        json!({"role": "assistant", "content": [{"text": "b"}, {"toolUse": {"toolUseId": "1", "name": "f", "input": {}}}]}),
        json!({"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "c"}]}}]}),
    ];
    for (dialect, key, history, replies) in [
        (
            Dialect::Gemini,
            "contents",
            &geminis[..],
            [
                json!([candidate(&geminis[1], None), candidate(&geminis[2], Some("STOP"))]).to_string(),
                candidate(&json!({"parts": [{"text": "d"}]}), Some("STOP")).to_string(),
            ],
        ),
        (
            Dialect::Ollama,
            "messages",
            &ollamas,
            [
                format!("{}\n{{\"done\": true}}\n", json!({"message": ollamas[1]})),
                json!({"message": {"content": "d"}, "done": true}).to_string(),
            ],
        ),
        (
            Dialect::Converse,
            "messages",
            &bedrocks,
            [
                json!({"output": {"message": bedrocks[1]}}).to_string(),
                json!({"output": {"message": {"content": [{"text": "d"}]}}}).to_string(),
            ],
        ),
    ] {
        let fixture = Fixture::new();
        let calls = [&history[..1], history].into_iter().zip(replies).map(|(asked, reply)| {
            let call = captured(Protocol::Chat, &json!({key: asked}), &Value::Null);
            fixture.record(CapturedCall { dialect, reply: reply.into(), ..call })
        });
        let [first, second] = &Vec::from_iter(calls)[..] else { unreachable!() };
        assert_eq!(fixture.transcripts(), ["a b* c d*"], "{dialect:?}");
        let result = fixture.archive().request(second).unwrap().pop().unwrap();
        assert_eq!(result.tool_call_id.unwrap(), first.output[0].tool_calls[0].id);
    }
}

#[test]
fn spans_of_one_call_count_once_and_a_root_that_comes_late_parts_nothing() {
    let fixture = Fixture::new();
    let span = |id: &str, fields: &[(&str, String)]| {
        let pairs = fields.iter().map(|(key, text)| json!({"key": key, "value": {"stringValue": text}}));
        json!({"traceId": "ab", "spanId": id, "attributes": Value::from_iter(pairs)})
    };
    let call = |id, asked: &[&str], reply: &str| {
        span(
            id,
            &[("gen_ai.prompt", json!(messages(asked)).to_string()), ("gen_ai.completion", reply.into())],
        )
    };
    let receive = |spans: &[Value]| {
        let export = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
        fixture.recorder.receive(DEFAULT_AGENT, Spans::read(&export).unwrap()).unwrap()
    };
    let root = span("09", &[("user.id", "ann".into()), ("session.id", "s".into())]);
    let added = [call("01", &["a"], "b"), call("02", &["a"], "b"), call("03", &["a", "b", "c"], "d"), root];
    let added = added.map(|span| receive(&[span]));
    assert_eq!((added, fixture.transcripts()), ([1, 0, 1, 0], vec!["a b* c d*".into()]));
    let episode: Episode = fixture.archive().all().next().unwrap().unwrap();
    assert_eq!((episode.user.as_deref(), episode.last_call_at.is_some()), (Some("ann"), true));

    fixture
        .recorder
        .mark_erased(fixture.recorder.keys_of_user("user_ann_account__session_s").unwrap())
        .unwrap();
    let mut late = span(
        "04",
        &[("gen_ai.prompt", "e".into()), ("gen_ai.completion", "f".into()), ("user.id", "ann".into())],
    );
    late["startTimeUnixNano"] = json!(1_700_000_000_000_000_000_u64);
    assert_eq!(receive(&[late]), 0, "a span from before its user was forgotten");

    let mut nameless = span("05", &[("gen_ai.prompt", "g".into()), ("gen_ai.completion", "h".into())]);
    nameless["startTimeUnixNano"] = json!(1_700_000_000_000_000_000_u64);
    assert_eq!([nameless, span("08", &[("user.id", "ann".into())])].map(|span| receive(&[span])), [1, 0]);
    let named = fixture.archive().all::<Episode>().filter(|it| it.as_ref().unwrap().user.is_some());
    assert_eq!(named.count(), 1, "a root that came after its user was forgotten");
}
