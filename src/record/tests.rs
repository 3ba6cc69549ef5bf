use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::config::{Privacy, Server};
use crate::model::*;
use crate::proxy::{CapturedCall, Ending};
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::wire::Protocol;

mod clients;
mod sharing;

/// Messages that alternate between the user and the assistant.
fn messages(texts: &[&str]) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect()
}

fn captured(protocol: Protocol, request: &Value, reply: &Value) -> CapturedCall {
    CapturedCall {
        id: CallId::fresh(),
        at: chrono::Utc::now(),
        dialect: protocol.into(),
        is_poll: false,
        model_in_path: None,
        client_headers: Vec::new(),
        api: Api::usual(protocol),
        agent: DEFAULT_AGENT.into(),
        upstream: Arc::new(Server {
            name: None,
            url: "http://upstream".parse().unwrap(),
            adapters: crate::config::AdapterProtocol::Vllm,
            has_replicas: false,
        }),
        checkpoint: None,
        arm: None,
        fallback: None,
        episode_label: None,
        parent_call: None,
        trace_parent: None,
        credentials: Vec::new(),
        request: request.to_string().into(),
        request_encoding: None,
        status: Some(http::StatusCode::OK),
        reply: reply.to_string().into(),
        reply_encoding: None,
        affinity: None,
        first_byte_after: None,
        duration: Duration::ZERO,
        ending: Ending::Whole,
    }
}

/// With no choices, it is a failed call.
fn chat(request: &Value, choices: &[&str]) -> CapturedCall {
    let choices: Vec<_> = choices.iter().map(|text| json!({"message": {"content": text}})).collect();
    captured(Protocol::Chat, request, &json!({"choices": choices}))
}

fn texts(asked: &[&str], choices: &[&str]) -> CapturedCall {
    chat(&json!({"messages": messages(asked)}), choices)
}

fn tool_call(id: &str, arguments: &str) -> Value {
    json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": arguments}}]})
}

fn replying(asked: &Value, reply: &Value) -> CapturedCall {
    captured(Protocol::Chat, &json!({"messages": asked}), &json!({"choices": [{"message": reply}]}))
}

fn in_trace(digit: &str, call: CapturedCall) -> CapturedCall {
    CapturedCall { trace_parent: Some(format!("00-{}-{}-01", digit.repeat(32), "1".repeat(16))), ..call }
}

struct Fixture {
    recorder: Recorder,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let (store, _folder) = Store::temporary();
        Self { recorder: Recorder::new(store, &Privacy::default()), _folder }
    }

    fn archive(&self) -> &crate::store::Archive {
        self.recorder.store.archive()
    }

    fn record(&self, call: CapturedCall) -> Call {
        self.recorder.record_captured(&call, &Metrics::default()).unwrap();
        self.archive().require(&call.id).unwrap()
    }

    fn call(&self, asked: &[&str], choices: &[&str]) -> Call {
        self.record(texts(asked, choices))
    }

    fn parent(&self, call: &Call) -> Option<(Relation, CallId)> {
        let parent = self.archive().require::<Episode>(&call.episode).unwrap().parent;
        parent.map(|parent| (parent.relation, parent.call))
    }

    /// Seals the span and drops the links from memory, as a restart and time would.
    fn restart(&self) {
        self.recorder.erase(&BTreeSet::new()).unwrap();
    }

    /// Each episode's texts, with a star on those that the model wrote.
    fn transcripts(&self) -> Vec<String> {
        let marked = |episode: Episode| {
            let transcript = self.archive().transcript(&episode.id, &episode.last_call).unwrap().unwrap();
            let star = |turn| if transcript.call_at(turn).is_some() { "*" } else { "" };
            let texts = (0..).zip(&transcript.messages).map(|(turn, message)| message.text() + star(turn));
            texts.collect::<Vec<_>>().join(" ")
        };
        let mut transcripts: Vec<_> = self.archive().all().map(|episode| marked(episode.unwrap())).collect();
        transcripts.sort();
        transcripts
    }

    fn request(&self, call: &Call) -> Vec<String> {
        self.archive().request(call).unwrap().iter().map(Message::text).collect()
    }
}

#[test]
fn interleaved_look_alikes_are_rebuilt_exactly_through_restarts() {
    for seed in 0..10 {
        let fixture = Fixture::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut conversation =
            || (0..2 * random.usize(1..5)).map(|_| ["a", "b"][random.usize(..2)]).collect();
        let conversations: Vec<Vec<&str>> = (0..12).map(|_| conversation()).collect();
        let mut order: Vec<usize> =
            (0..12).flat_map(|index| vec![index; conversations[index].len() / 2]).collect();
        random.shuffle(&mut order);
        let mut said = [0; 12];
        for index in order {
            said[index] += 2;
            let (reply, asked) = conversations[index][..said[index]].split_last().unwrap();
            assert_eq!(fixture.request(&fixture.call(asked, &[reply])), asked);
            if random.u8(..12) == 0 {
                fixture.restart();
            }
        }
        let expect = |texts: &Vec<&str>| {
            texts.chunks(2).map(|pair| pair.join(" ") + "*").collect::<Vec<_>>().join(" ")
        };
        let mut expected: Vec<_> = conversations.iter().map(expect).collect();
        expected.sort();
        assert_eq!(fixture.transcripts(), expected, "seed {seed}");
    }
}

#[test]
fn hundreds_of_look_alikes_open_at_once_all_go_on() {
    let fixture = Fixture::new();
    (0..300).for_each(|_| drop(fixture.call(&["hi"], &["hello"])));
    (0..300).for_each(|_| drop(fixture.call(&["hi", "hello", "bye"], &["bye"])));
    assert_eq!(fixture.transcripts(), ["hi hello* bye bye*"; 300]);
}

#[test]
fn a_retry_is_one_step_and_only_the_answer_that_was_used_counts() {
    let fixture = Fixture::new();
    fixture.call(&["q", "example", "a"], &[]);
    fixture.call(&["q", "example", "a"], &["b"]);
    fixture.call(&["q", "example", "a", "b", "c"], &[]);
    let used = fixture.call(&["q", "example", "a", "b", "c"], &["used"]);
    fixture.call(&["q", "example", "a", "b", "c"], &["discarded"]);
    let last = fixture.call(&["q", "example", "a", "b", "c", "used", "d"], &["e"]);
    assert_eq!(fixture.transcripts(), ["q example a b* c used* d e*"]);
    assert_eq!(last.previous, Some(used.id));
}

#[test]
fn a_branch_is_an_episode_that_names_where_it_left() {
    let fixture = Fixture::new();
    let fork = fixture.call(&["a"], &["first", "second"]);
    fixture.call(&["a", "second", "b"], &["c"]);
    let branch = fixture.call(&["a", "first", "d"], &["e"]);
    assert_eq!(fixture.transcripts(), ["a first d e*", "a second* b c*"]);
    assert_eq!(fixture.parent(&branch), Some((Relation::Branch, fork.id)));
}

#[test]
fn a_new_system_prompt_tool_list_or_output_format_breaks_no_link() {
    let fixture = Fixture::new();
    let request = |clock: &str, asked| json!({"messages": ([vec![json!({"role": "system", "content": clock})], messages(asked)].concat())});
    let first = fixture.record(chat(&request("noon", &["a"]), &["b"]));
    let mut changed = request("one", &["a", "b", "c"]);
    changed["tools"] = json!([{"type": "function", "function": {"name": "f"}}]);
    changed["response_format"] = json!({"type": "json_object"});
    let second = fixture.record(chat(&changed, &["d"]));
    assert_eq!(fixture.transcripts(), ["noon a b* c d*"]);
    assert_ne!(first.preamble, second.preamble);
}

#[test]
fn a_sliding_window_stays_one_episode_with_each_turn_once() {
    let conversation: Vec<String> = (0..14).map(|turn| turn.to_string()).collect();
    let conversation: Vec<&str> = conversation.iter().map(String::as_str).collect();
    for window in [3, 5, 9] {
        let fixture = Fixture::new();
        for end in (1..14_usize).step_by(2) {
            let asked = &conversation[end.saturating_sub(window)..end];
            assert_eq!(fixture.request(&fixture.call(asked, &[conversation[end]])), asked);
        }
        assert_eq!(fixture.transcripts(), ["0 1* 2 3* 4 5* 6 7* 8 9* 10 11* 12 13*"], "window {window}");
    }
}

#[test]
fn an_edited_history_links_by_a_distinct_reply_but_not_by_a_common_one() {
    let distinct = "word ".repeat(20) + "end";
    for (reply, episodes) in [(distinct.as_str(), 1), ("Done.", 2)] {
        let fixture = Fixture::new();
        fixture.call(&["retrieved passages, then a"], &[reply]);
        fixture.call(&["a", reply, "retrieved passages, then b"], &["c"]);
        assert_eq!(fixture.transcripts().len(), episodes, "{reply}");
    }
}

#[test]
fn a_reply_that_the_agent_rewrote_is_still_followed() {
    let fixture = Fixture::new();
    fixture.call(&["a"], &["<think>hm</think>b"]);
    fixture.call(&["a", "b", "c"], &["<think>hm</think>d"]);
    fixture.call(&["a", "b", "c", "d", "e"], &["f"]);
    assert_eq!(fixture.transcripts(), ["a b* c d* e f*"]);
}

#[test]
fn a_reply_that_an_sdk_wrote_out_again_still_matches() {
    let fixture = Fixture::new();
    let first = fixture.record(replying(&json!(messages(&["a"])), &tool_call("1", r#"{"x": 1, "y": 2}"#)));
    let history = json!([
        {"role": "user", "content": [{"type": "text", "text": "a"}]},
        tool_call("1", r#"{"y":2,"x":1}"#),
        {"role": "tool", "tool_call_id": "1", "content": "done"},
        {"role": "assistant", "content": "The agent's own words."},
        {"role": "user", "content": "b"},
    ]);
    assert_eq!(fixture.record(chat(&json!({"messages": history}), &["c"])).previous, Some(first.id));
}

#[test]
fn look_alikes_that_reuse_a_tool_call_id_keep_their_own_results() {
    let fixture = Fixture::new();
    let asked = |room: &str| {
        [
            messages(&["hi"]).remove(0),
            tool_call("call_0", room),
            json!({"role": "tool", "tool_call_id": "call_0", "content": room}),
        ]
    };
    let firsts =
        ["1", "2"].map(|room| fixture.record(replying(&json!(asked(room)[..1]), &asked(room)[1])).id);
    let seconds = ["1", "2"]
        .map(|room| fixture.record(chat(&json!({"messages": asked(room)}), &["ok"])).previous.unwrap());
    assert_eq!(firsts, seconds);
}

#[test]
fn the_user_the_agent_and_the_trace_each_tell_look_alikes_apart() {
    let by_user =
        |user: &str, asked: &[&str]| chat(&json!({"user": user, "messages": messages(asked)}), &["b"]);
    let by_agent = |agent: &str, asked: &[&str]| CapturedCall { agent: agent.into(), ..texts(asked, &["b"]) };
    let by_trace = |trace: &str, asked: &[&str]| in_trace(trace, texts(asked, &["b"]));
    for call in [&by_user as &dyn Fn(&str, &[&str]) -> CapturedCall, &by_agent, &by_trace] {
        let fixture = Fixture::new();
        let [one, _other] = ["1", "2"].map(|name| fixture.record(call(name, &["a"])));
        assert_eq!(fixture.record(call("1", &["a", "b", "c"])).episode, one.episode);
    }
}

#[test]
fn a_labelled_episode_stays_whole_through_compaction() {
    let fixture = Fixture::new();
    let call = |asked: &[&str], reply| {
        fixture.record(CapturedCall { episode_label: Some("job".into()), ..texts(asked, &[reply]) })
    };
    call(&["a"], "b");
    call(&["a", "b", "c"], "d");
    fixture.restart();
    call(&["summary"], "e");
    let last = call(&["summary", "e", "f"], "g");
    assert_eq!(fixture.transcripts(), ["a b* c d* summary e* f g*"]);
    assert_eq!(
        fixture.request(&last),
        ["summary", "e", "f"],
        "a task from here opens with what the model saw"
    );
}

#[test]
fn history_that_the_provider_holds_is_rebuilt_from_our_records() {
    for by_conversation in [false, true] {
        let fixture = Fixture::new();
        let mut last = None;
        for (previous, asked, reply) in [(None, "a", "b"), (Some("b"), "c", "d"), (Some("d"), "e", "f")] {
            let mut request = json!({"input": asked});
            request[if by_conversation { "conversation" } else { "previous_response_id" }] =
                json!(if by_conversation { Some("talk") } else { previous });
            let output = json!([{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}]);
            last = Some(fixture.record(captured(
                Protocol::Responses,
                &request,
                &json!({"id": reply, "status": "completed", "output": output}),
            )));
            if asked == "a" {
                fixture.restart();
            }
        }
        assert_eq!(fixture.transcripts(), ["a b* c d* e f*"]);
        assert_eq!(fixture.request(&last.unwrap()), ["a", "b", "c", "d", "e"]);
    }
}

#[test]
fn another_user_who_goes_on_from_a_response_starts_a_branch() {
    let fixture = Fixture::new();
    let output =
        json!([{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "b"}]}]);
    let call = |request, id| {
        fixture.record(captured(
            Protocol::Responses,
            &request,
            &json!({"id": id, "status": "completed", "output": output}),
        ))
    };
    let first = call(json!({"input": "a", "user": "one"}), "1");
    let second = call(json!({"input": "c", "user": "other", "previous_response_id": "1"}), "2");
    assert_eq!(fixture.parent(&second), Some((Relation::Branch, first.id)));
}

#[test]
fn a_sub_agent_is_linked_by_its_task_its_trace_or_a_header() {
    let fixture = Fixture::new();
    let task = "Find every caller of this function";
    let delegation = tool_call("1", &json!({"prompt": task}).to_string());
    let starter = fixture.record(in_trace("1", replying(&json!(messages(&["a"])), &delegation)));
    let helper = |text: &str| {
        chat(
            &json!({"messages": [{"role": "system", "content": "Help."}, {"role": "user", "content": text}]}),
            &["done"],
        )
    };
    let by_header = CapturedCall { parent_call: Some(starter.id.to_string()), ..helper("other") };
    for call in [helper(task), in_trace("1", helper("other")), by_header] {
        assert_eq!(fixture.parent(&fixture.record(call)), Some((Relation::SubAgent, starter.id.clone())));
    }
    for call in [
        helper("other"),
        in_trace("2", helper("other")),
        in_trace("1", texts(&["the same agent's next job"], &["b"])),
    ] {
        assert_eq!(fixture.parent(&fixture.record(call)), None);
    }
}

#[test]
fn odd_text_and_a_repeated_response_id_lose_no_call() {
    let fixture = Fixture::new();
    for prompt in [r"\ud83d", r"\u0000"] {
        let request = format!(r#"{{"messages": [{{"role": "user", "content": "{prompt}"}}]}}"#).into();
        let reply = json!({"id": "", "choices": [{"message": {"content": "b"}}]});
        fixture.record(CapturedCall { request, ..captured(Protocol::Chat, &Value::Null, &reply) });
    }
    assert_eq!(fixture.transcripts(), ["\0 b*", "\u{fffd} b*"]);
}

#[test]
fn an_image_that_is_sent_with_every_turn_is_stored_once_and_is_no_text() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let image =
        format!("data:image/png;base64,{}", (0..5 << 20).map(|_| random.alphanumeric()).collect::<String>());
    let mut history = vec![
        json!({"role": "user", "content": [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": image}}]}),
    ];
    let mut calls = Vec::new();
    for _ in 0..20 {
        calls.push(fixture.record(chat(&json!({"messages": history}), &["seen"])));
        history.extend(messages(&["", "seen", "more"]).into_iter().skip(1));
    }
    assert_eq!(fixture.transcripts(), [format!("look seen*{}", " more seen*".repeat(19))]);
    assert_eq!(fixture.archive().request(&calls[19]).unwrap()[0].content[1]["image_url"]["url"], image);
    fixture.restart();
    assert!(fixture.archive().bytes() < 5 << 20);
}

#[test]
fn an_import_keeps_good_lines_names_bad_ones_and_adds_nothing_twice() {
    let fixture = Fixture::new();
    let good = json!({"id": 7, "tools": null, "messages": messages(&["a", "b", "c", "d", "e"])}).to_string();
    let log = format!("\u{feff}{}\r\n\r\n{{\"id\": 8}}\r\n{good}", good.replace("user", "User"));
    let imported = fixture.recorder.import(log.as_bytes(), 1, DEFAULT_AGENT, None).unwrap();
    assert_eq!((imported.episodes, imported.already_there), (1, 1));
    assert!(matches!(&imported.faults[..], [fault] if fault.line == 3 && fault.cause.contains("`messages`")));
    assert_eq!(fixture.transcripts(), ["a b* c d* e"]);
}

fn signed_call() -> Value {
    let mut reply = tool_call("1", "{}");
    reply["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "c2ln"}});
    reply
}

#[test]
fn a_log_that_was_stored_without_its_signatures_is_not_imported_again() {
    let asked = &messages(&["Hi"])[0];
    let lines = |reply: Value| {
        let pair = json!({"request": {"messages": [asked]}, "response": {"choices": [{"message": reply}]}});
        format!("{pair}\n{}", json!({"messages": [asked, reply]}))
    };
    let fixture = Fixture::new();
    let import = |reply| {
        fixture.recorder.import(lines(reply).as_bytes(), 1, DEFAULT_AGENT, None).unwrap().already_there
    };
    assert_eq!([import(tool_call("1", "{}")), import(signed_call())], [0, 2]);
}

#[test]
fn a_signature_is_kept_unless_it_could_give_back_what_was_replaced() {
    let is_signed = |messages: &[Message]| json!(messages).to_string().contains("c2ln");
    let recorded = |privacy: &str| {
        let (store, _folder) = Store::temporary();
        let fixture = Fixture { recorder: Recorder::new(store, &toml::from_str(privacy).unwrap()), _folder };
        fixture.record(replying(&messages(&["Hi"]).into(), &signed_call())).output
    };
    assert!(!is_signed(&recorded("pseudonyms = true")));
    for (said, is_sent) in [("Hi", true), (MASK, false)] {
        let mut history = [vec![Message::user(said.into())], recorded("")].concat();
        unsign_if_masked(&mut history);
        assert_eq!(is_signed(&history), is_sent);
    }
}

#[test]
fn the_route_is_that_of_the_last_call_that_succeeded_and_a_log_gives_way_to_it() {
    let fixture = Fixture::new();
    let target = Target { agent: DEFAULT_AGENT.into(), upstream: None, model: "m".into() };
    let path = || fixture.recorder.store.api_of(&target).unwrap().unwrap().path;
    let import = |text: &str| {
        let pair = json!({"request": {"model": "m", "input": text}, "response": {"output": []}});
        assert_eq!(
            fixture.recorder.import(pair.to_string().as_bytes(), 1, DEFAULT_AGENT, None).unwrap().calls,
            1
        );
    };
    let call = |path: &str, choices: &[&str]| {
        let captured = chat(&json!({"model": "m", "messages": messages(&["Hi"])}), choices);
        fixture.record(CapturedCall { api: Api::of_call(path, |_| None), ..captured });
    };
    import("One");
    assert_eq!(path(), "/v1/responses");
    call("/good/chat/completions", &["Hello"]);
    call("/failing/chat/completions", &[]);
    import("Two");
    assert_eq!(path(), "/good/chat/completions");
}

#[test]
fn how_an_agent_gives_its_history_is_known_through_later_first_calls() {
    let fixture = Fixture::new();
    let target = Target { agent: DEFAULT_AGENT.into(), upstream: None, model: "m".into() };
    let after = |id: &str, previous: Option<&str>| {
        let request = json!({"model": "m", "input": id, "previous_response_id": previous});
        let output = json!([{"type": "message", "role": "assistant", "content": "Yes"}]);
        let response = json!({"id": id, "status": "completed", "output": output});
        fixture.record(captured(Protocol::Responses, &request, &response));
        fixture.recorder.store.api_of(&target).unwrap().unwrap().history
    };
    let held = Some(HistoryKind::PreviousResponse);
    assert_eq!([after("a", None), after("b", Some("a")), after("c", None)], [None, held, held]);
}
