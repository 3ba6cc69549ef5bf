//! What is stored once, and stays whole for its other owners through retention and erasure.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::*;
use crate::store::Limits;

fn noise(random: &mut fastrand::Rng, bytes: usize) -> String {
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

impl Fixture {
    fn seal(&self) {
        self.recorder.store.seal_for_shipping().unwrap();
    }

    /// Unlike `restart`, it leaves the span open.
    fn reopened(self) -> Self {
        let Self { recorder, _folder } = self;
        let store = recorder.store.clone();
        drop(recorder);
        Self { recorder: Recorder::new(store.reopened(), &Privacy::default()), _folder }
    }

    fn stored_bytes(&self) -> usize {
        self.seal();
        self.archive().bytes() as usize
    }

    /// Says `text` after the history, which it adds to.
    fn turn(&self, user: &str, history: &mut Vec<String>, text: String) -> Call {
        let reply = format!("reply {} to {user}", history.len());
        history.push(text);
        let asked = messages(&Vec::from_iter(history.iter().map(String::as_str)));
        let call = self.record(chat(&json!({"user": user, "messages": asked}), &[&reply]));
        history.push(reply);
        call
    }

    fn texts_of(&self, call: &Call) -> Option<Vec<String>> {
        let transcript = self.archive().transcript(&call.episode, &call.id).unwrap();
        transcript.map(|it| it.messages.iter().map(Message::text).collect())
    }
}

#[test]
fn a_history_of_short_messages_is_stored_once_though_each_call_is_in_a_segment_of_its_own() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut history = Vec::new();
    let mut last = None;
    for _ in 0..40 {
        last = Some(fixture.turn("ann", &mut history, noise(&mut random, 900)));
        fixture.seal();
    }
    assert_eq!(fixture.texts_of(&last.unwrap()).unwrap(), history);
    const SEGMENT_BYTES: usize = 1500;
    assert!(fixture.stored_bytes() < 40 * (900 + SEGMENT_BYTES), "{}", fixture.stored_bytes());
}

#[test]
fn a_window_that_slides_over_large_messages_stores_each_once() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut window = Vec::new();
    let mut whole = Vec::new();
    let mut last = None;
    for _ in 0..20 {
        window.drain(..window.len().saturating_sub(8));
        last = Some(fixture.turn("ann", &mut window, noise(&mut random, 50_000)));
        whole.extend_from_slice(&window[window.len() - 2..]);
        fixture.seal();
    }
    let last = last.unwrap();
    assert_eq!(fixture.texts_of(&last).unwrap(), whole);
    assert_eq!(fixture.request(&last), window[..window.len() - 1]);
    assert!(fixture.stored_bytes() < 20 * 50_000);
}

#[test]
fn a_history_whose_older_turns_are_cleared_is_not_stored_again() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let [mut sent, mut whole] = [Vec::new(), Vec::new()];
    let mut last = None;
    for turn in 0..60_usize {
        // Mostly the fourth turn from the end, and at times any other.
        let cleared = if turn % 20 == 19 { Some(random.usize(..turn - 1)) } else { turn.checked_sub(4) };
        cleared.into_iter().for_each(|cleared| sent[2 * cleared] = format!("cleared in turn {turn}"));
        let call = fixture.turn("ann", &mut sent, noise(&mut random, 100));
        whole.extend_from_slice(&sent[sent.len() - 2..]);
        assert_eq!(fixture.request(&call), sent[..sent.len() - 1]);
        assert!(turn < 10 || turn % 20 == 19 || call.added.len() < 12, "{turn}: {}", call.added.len());
        last = Some(call);
        if random.u8(..8) == 0 {
            fixture.seal();
        }
    }
    assert_eq!(fixture.texts_of(&last.unwrap()).unwrap(), whole);
}

#[test]
fn a_prompt_with_a_changing_line_and_its_tools_are_stored_once() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let rules = noise(&mut random, 20_000);
    let tools = Value::from_iter((0..40).map(|_| json!({"description": noise(&mut random, 500)})));
    for minute in 0..50 {
        let system = json!({"role": "system", "content": format!("It is 10:{minute}.\n{rules}")});
        let call =
            fixture.record(chat(&json!({"messages": [system, messages(&["a"])[0]], "tools": tools}), &["b"]));
        let preamble: Preamble = fixture.archive().require(&call.preamble).unwrap();
        assert_eq!((json!(preamble.system), json!(preamble.tools)), (json!([system]), tools.clone()));
    }
    assert!(fixture.stored_bytes() < 50_000, "{}", fixture.stored_bytes());
}

#[test]
fn through_any_seals_erasures_and_retention_what_is_kept_is_whole_and_the_rest_is_gone() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..4 {
        let fixture = Fixture::new();
        let documents = Vec::from_iter((0..4).map(|_| noise(&mut random, 30_000)));
        let mut open = BTreeMap::<String, (Vec<String>, Option<Call>)>::new();
        for _ in 0..70 {
            let user = format!("user {}", random.u8(..4));
            match random.u8(..10) {
                0..3 => fixture.seal(),
                3 => {
                    let episodes = open.remove(&user).and_then(|(_, call)| call).map(|call| call.episode);
                    fixture.recorder.erase(&episodes.into_iter().collect()).unwrap();
                }
                4 => {
                    let limits =
                        Limits { bytes: fixture.archive().bytes().saturating_sub(1), ..Limits::NONE };
                    fixture.archive().tend(limits, chrono::Utc::now()).unwrap();
                    open.retain(|_, (_, call)| {
                        fixture.archive().get::<Call>(&call.as_ref().unwrap().id).unwrap().is_some()
                    });
                }
                _ => {
                    let text = if random.bool() {
                        documents[random.usize(..4)].clone()
                    } else {
                        noise(&mut random, 20)
                    };
                    let (history, call) = open.entry(user.clone()).or_default();
                    *call = Some(fixture.turn(&user, history, text));
                }
            }
            for (history, call) in open.values() {
                assert_eq!(fixture.texts_of(call.as_ref().unwrap()).as_ref(), Some(history));
            }
        }
        let in_use =
            documents.iter().filter(|it| open.values().any(|(history, _)| history.contains(it))).count();
        assert!(fixture.stored_bytes() > in_use * 20_000);
        fixture
            .recorder
            .erase(&fixture.archive().all().map(|it: crate::store::Result<Episode>| it.unwrap().id).collect())
            .unwrap();
        assert!(fixture.stored_bytes() < 15_000, "a document has outlasted its last owner");
    }
}

#[test]
fn retention_keeps_of_an_old_segment_only_what_a_kept_call_repeats() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let [shared, own] = [(); 2].map(|()| noise(&mut random, 100_000));
    let [mut ended, mut going_on] = [Vec::new(), Vec::new()];
    fixture.turn("ann", &mut ended, shared.clone());
    let last_of_ended = fixture.turn("ann", &mut ended, own);
    fixture.turn("bo", &mut going_on, "hello".into());
    fixture.seal();
    let last = fixture.turn("bo", &mut going_on, shared);

    let tend = |days| {
        let limits = Limits { age: TimeDelta::days(30), ..Limits::NONE };
        fixture.archive().tend(limits, chrono::Utc::now() + TimeDelta::days(days)).unwrap()
    };
    assert_eq!([tend(31), tend(32)], [2, 0]);
    assert_eq!((fixture.texts_of(&last), fixture.texts_of(&last_of_ended)), (Some(going_on), None));
    assert!(fixture.stored_bytes() < 100_000);
    assert_eq!((tend(62), fixture.archive().bytes()), (2, 0));
}

#[test]
fn without_a_segment_that_it_leans_on_an_episode_is_gone_and_recording_goes_on() {
    let fixture = Fixture::new();
    let text = noise(&mut fastrand::Rng::with_seed(1), 5000);
    let mut history = Vec::new();
    fixture.turn("ann", &mut history, text.clone());
    let first = fixture.recorder.store.seal_for_shipping().unwrap().remove(0);
    let second = fixture.turn("ann", &mut history, "more".into());
    let other = fixture.turn("bo", &mut Vec::new(), text.clone());
    fixture.seal();
    fixture.recorder.store.remove_shipped(&first).unwrap();
    assert_eq!([fixture.texts_of(&second), fixture.texts_of(&other)], [None, None]);
    assert_eq!(export_calls(fixture.archive()).map(Result::unwrap).count(), 0);
    fixture.restart();
    let later = fixture.turn("ann", &mut history, "again".into());
    assert_eq!(fixture.request(&later), history[..5]);
    assert!(fixture.texts_of(&later).is_some());
}

#[test]
fn a_prompt_that_went_with_a_segment_is_stored_again_for_the_next_call() {
    let fixture = Fixture::new();
    let system = json!({"role": "system", "content": noise(&mut fastrand::Rng::with_seed(1), 5000)});
    let ask = |text| fixture.record(chat(&json!({"messages": [system, messages(&[text])[0]]}), &["yes"]));
    ask("first");
    let first = fixture.recorder.store.seal_for_shipping().unwrap().remove(0);
    let second = ask("second");
    fixture.recorder.store.remove_shipped(&first).unwrap();
    assert!(!fixture.archive().has_request_of(&second).unwrap());
    let fixture = fixture.reopened();
    let third = fixture.record(chat(&json!({"messages": [system, messages(&["third"])[0]]}), &["yes"]));
    assert_eq!(fixture.texts_of(&third).unwrap()[1..], ["third", "yes"]);
}

#[test]
fn an_episode_that_never_ends_lets_go_of_its_expired_calls() {
    let fixture = Fixture::new();
    let mut history = Vec::new();
    let mut calls = Vec::new();
    for turn in 0..6 {
        calls.push(fixture.turn("ann", &mut history, "more".into()));
        let limits = Limits { age: TimeDelta::days(30), ..Limits::NONE };
        fixture.archive().tend(limits, chrono::Utc::now() + TimeDelta::days(1 + 20 * turn)).unwrap();
    }
    assert!(fixture.archive().get::<Call>(&calls[0].id).unwrap().is_none());
    assert_eq!(fixture.texts_of(&calls[5]), Some(history));
}

#[test]
fn a_restore_brings_back_the_rest_of_a_segment_that_retention_has_trimmed() {
    let fixture = Fixture::new();
    let store = &fixture.recorder.store;
    let text = noise(&mut fastrand::Rng::with_seed(1), 5000);
    let mut history = Vec::new();
    let first = fixture.turn("ann", &mut history, text.clone());
    let backup = store.back_up().unwrap();
    fixture.turn("bo", &mut Vec::new(), text);
    let limits = Limits { age: TimeDelta::days(30), ..Limits::NONE };
    assert_eq!(fixture.archive().tend(limits, chrono::Utc::now() + TimeDelta::days(31)).unwrap(), 1);
    assert_eq!(store.restore(store.unpack(backup).unwrap()).unwrap().segments, 1);
    assert_eq!(fixture.texts_of(&first), Some(history));
}

#[test]
fn a_restore_joins_two_trimmed_copies_of_a_segment() {
    let fixture = Fixture::new();
    let store = &fixture.recorder.store;
    let mut random = fastrand::Rng::with_seed(1);
    let texts = [(); 2].map(|()| noise(&mut random, 5000));
    let mut lender = Vec::new();
    texts.iter().for_each(|text| drop(fixture.turn("ann", &mut lender, text.clone())));
    let tend = |days| {
        let limits = Limits { age: TimeDelta::days(30), ..Limits::NONE };
        fixture.archive().tend(limits, chrono::Utc::now() + TimeDelta::days(days)).unwrap()
    };
    tend(1);
    let mut history = Vec::new();
    let borrower = fixture.turn("bo", &mut history, texts[0].clone());
    tend(10);
    fixture.turn("cy", &mut Vec::new(), texts[1].clone());
    assert_eq!(tend(32), 2);
    let backup = store.back_up().unwrap();
    assert_eq!(tend(41), 1);
    assert_eq!(store.restore(store.unpack(backup).unwrap()).unwrap().segments, 2);
    assert_eq!(fixture.texts_of(&borrower), Some(history));
}
