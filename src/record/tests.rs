use serde_json::{Value, json};

use super::*;
use crate::model::{CallId, Episode, EpisodeId, Id, Transcript};

/// Messages that alternate between the user and the assistant.
fn messages(texts: &[&str]) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect()
}

fn captured(request: Value, choices: &[&str]) -> CapturedCall {
    let choices: Vec<_> = choices.iter().map(|text| json!({"message": {"content": text}})).collect();
    CapturedCall {
        id: CallId::fresh(),
        at: chrono::Utc::now(),
        episode_label: None,
        checkpoint: None,
        request: request.to_string().into(),
        request_encoding: None,
        status: Some(http::StatusCode::OK),
        reply: json!({"choices": choices}).to_string().into(),
        reply_encoding: None,
        ending: Ending::Whole,
    }
}

fn episode_of(store: &Store, call: CapturedCall) -> EpisodeId {
    record(store, &call).unwrap();
    store.call(call.id.as_ref()).unwrap().episode
}

/// Records a call. With no choices, it is a failed one.
fn call(store: &Store, asked: &[&str], choices: &[&str]) -> EpisodeId {
    episode_of(store, captured(json!({"messages": messages(asked)}), choices))
}

/// The messages' texts, with a star on those that the model wrote.
fn marked(transcript: Transcript) -> String {
    let star = |turn| if transcript.setup(turn).is_some() { "*" } else { "" };
    let texts = (0..).zip(&transcript.messages).map(|(turn, message)| message.text() + star(turn));
    texts.collect::<Vec<_>>().join(" ")
}

fn transcripts(store: &Store) -> Vec<String> {
    let read = |episode: Episode| marked(store.transcript(&episode.id, episode.calls).unwrap());
    let mut transcripts: Vec<_> = store.all().map(|episode| read(episode.unwrap())).collect();
    transcripts.sort();
    transcripts
}

#[test]
fn interleaved_look_alikes_are_rebuilt_exactly() {
    for seed in 0..20 {
        let (store, mut random) = (Store::temporary(), fastrand::Rng::with_seed(seed));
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
            call(&store, asked, &[reply]);
        }
        let expect = |texts: &Vec<&str>| {
            texts.chunks(2).map(|pair| pair.join(" ") + "*").collect::<Vec<_>>().join(" ")
        };
        let mut expected: Vec<_> = conversations.iter().map(expect).collect();
        expected.sort();
        assert_eq!(transcripts(&store), expected, "seed {seed}");
    }
}

#[test]
fn examples_in_the_prompt_are_not_replies_and_a_retry_is_one_step() {
    let store = Store::temporary();
    call(&store, &["q", "example", "a"], &["b"]);
    call(&store, &["q", "example", "a", "b", "c"], &[]);
    call(&store, &["q", "example", "a", "b", "c"], &["d"]);
    assert_eq!(transcripts(&store), ["q example a b* c d*"]);
}

#[test]
fn the_choice_that_the_agent_went_on_with_is_the_reply() {
    let store = Store::temporary();
    call(&store, &["a"], &["first", "second"]);
    call(&store, &["a", "second", "b"], &["c"]);
    call(&store, &["a", "first", "d"], &["e"]);
    assert_eq!(transcripts(&store), ["a first d e*", "a second* b c*"]);
}

#[test]
fn a_reply_that_an_sdk_wrote_out_again_still_matches() {
    let store = Store::temporary();
    let reply = |content: Value, arguments| json!({"role": "assistant", "content": content, "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": arguments}}]});
    let mut first = captured(json!({"messages": messages(&["a"])}), &[]);
    first.reply =
        json!({"choices": [{"message": reply(json!(null), r#"{"x": 1, "y": 2}"#)}]}).to_string().into();
    let history = json!([{"role": "user", "content": [{"type": "text", "text": "a"}]}, reply(json!(""), r#"{"y":2,"x":1}"#)]);
    assert_eq!(episode_of(&store, first), episode_of(&store, captured(json!({"messages": history}), &["b"])));
}

#[test]
fn users_stay_apart_and_a_label_holds_an_episode_together() {
    let store = Store::temporary();
    let by = |user, asked: &[&str]| {
        episode_of(&store, captured(json!({"user": user, "messages": messages(asked)}), &["b"]))
    };
    let (one, _other) = (by("one", &["a"]), by("other", &["a"]));
    assert_eq!(by("one", &["a", "b", "c"]), one);

    let labelled = |asked| CapturedCall {
        episode_label: Some("job".into()),
        ..captured(json!({"messages": messages(&[asked])}), &["b"])
    };
    assert_eq!(episode_of(&store, labelled("long")), episode_of(&store, labelled("summary")));
}

#[test]
fn an_import_keeps_good_lines_names_bad_ones_and_adds_nothing_twice() {
    let store = Store::temporary();
    let good = json!({"id": 7, "tools": null, "messages": messages(&["a", "b", "c", "d", "e"])}).to_string();
    let log = format!("\u{feff}{}\r\n\r\n{{\"id\": 8}}\r\n{good}", good.replace("user", "User"));
    let imported = import(&store, log.as_bytes(), 1).unwrap();
    assert_eq!((imported.added, imported.already_there), (1, 1));
    assert!(
        matches!(&imported.refused[..], [fault] if fault.starts_with("line 3: missing field `messages`"))
    );
    assert_eq!(transcripts(&store), ["a b* c d* e"]);
}
