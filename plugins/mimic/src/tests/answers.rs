use outrigger_plugin::simulate::{Guest, Outcome};
use outrigger_plugin::testing::message;
use serde_json::{Value, json};

use super::library::{Library, random_call, world};
use super::{act, ask, fit, lines, scene, script};
use crate::Mimic;

const LOOK: &str = r#"get_loan {"loan": "loan-7"}"#;
const CLOSE: &str = r#"close_loan {"loan": "loan-7"}"#;

fn after_a_look() -> Library {
    let mut library = Library::of_reader(7);
    library.call(LOOK);
    library
}

/// An episode for each group of calls, each with its result.
fn traffic(episodes: &[&[(&str, &str)]]) -> Vec<u8> {
    fit(episodes.iter().map(|calls| script(&lines(calls))).collect())
}

#[test]
fn new_readers_get_the_real_answers_whatever_they_do() {
    let (world, mut random) = (world(), fastrand::Rng::with_seed(2));
    for number in 1..30 {
        let mut library = Library::of_reader(number);
        library.call(&format!("get_loan {}", json!({"loan": format!("loan-{number}")})));
        for _ in 0..8 {
            let call = random_call(&mut random, number);
            let simulated = ask(&world, &library.lines, &call);
            assert_eq!(simulated, Some(library.call(&call)), "{:#?}", library.lines);
        }
    }
}

#[test]
fn a_read_sees_a_write_whose_result_does_not_show_the_record() {
    let mut library = after_a_look();
    library.call(r#"move_loan {"loan": "loan-7", "to": "harbour"}"#);
    let read: Value = ask(&world(), &library.lines, LOOK).unwrap().parse().unwrap();
    assert_eq!(read["branch"], "harbour");
}

#[test]
fn calls_in_one_reply_see_each_other() {
    let (mut library, mut action) = (after_a_look(), message(&format!("call: {CLOSE}")));
    action.tool_calls.extend(message(&format!("call: {LOOK}")).tool_calls);
    let simulated = act(&world(), &library.lines, action);
    assert_eq!(simulated, Some(vec![library.call(CLOSE), library.call(LOOK)]));
}

#[test]
fn an_id_that_the_agent_made_up_gets_the_real_error_but_one_that_the_user_gave_may_exist() {
    let (world, lines) = (world(), Library::of_reader(7).lines);
    let error = ask(&world, &lines, r#"get_loan {"loan": "loan-8"}"#);
    assert_eq!(error.as_deref(), Some("Error: there is no loan-8 on file"));
    assert_eq!(ask(&world, &lines, LOOK), None);
}

#[test]
fn a_record_from_the_traffic_is_known_as_it_stood_before_any_change() {
    let (world, mut library) = (world(), Library::of_reader(100));
    let call = r#"close_loan {"loan": "loan-100"}"#;
    assert_eq!(ask(&world, &library.lines, call), Some(library.call(call)));
}

#[test]
fn a_change_that_the_world_has_not_learnt_makes_the_record_unknown() {
    let mut lines = after_a_look().lines;
    assert!(ask(&world(), &lines, LOOK).is_some());
    lines.extend([r#"call: update_notes {"loan": "loan-7"}"#.into(), "tool: done".into()]);
    assert_eq!(ask(&world(), &lines, LOOK), None);
}

#[test]
fn a_remembered_list_is_unknown_once_something_in_it_has_changed() {
    let list = (r#"list_rooms {"floor": "f2"}"#, r#"[{"room": "r21", "free": true}]"#);
    let world = traffic(&[&[list]]);
    let after = |change| ask(&world, &lines(&[(change, "done")]), list.0);
    assert_eq!(after(r#"book {"room": "r35"}"#).as_deref(), Some(list.1));
    assert_eq!(after(r#"book {"room": "r21"}"#), None);
}

#[test]
fn results_that_differ_between_episodes_or_by_themselves_are_not_repeated() {
    let (weather, clock) = (r#"get_weather {"city": "Oslo"}"#, "get_time {}");
    let world = traffic(&[&[(weather, "rain"), (clock, "9:00"), (clock, "9:01")], &[(weather, "snow")]]);
    assert_eq!(ask(&world, &[], weather), None);
    assert_eq!(ask(&world, &lines(&[(weather, "fog")]), weather).as_deref(), Some("fog"));
    assert_eq!(ask(&world, &lines(&[(clock, "8:00")]), clock), None);
}

#[test]
fn two_examples_make_no_rule() {
    let calls = ["a1", "b2", "c3"].map(|to| (format!(r#"send {{"to": "{to}"}}"#), format!("Sent to {to}.")));
    let calls = calls.each_ref().map(|(call, result)| (call.as_str(), result.as_str()));
    let send = |known| ask(&traffic(&[&calls[..known]]), &[], r#"send {"to": "z9"}"#);
    assert_eq!([send(2), send(3)], [None, Some("Sent to z9.".into())]);
}

#[test]
fn a_result_keeps_its_tools_spacing_and_order() {
    let made = |name: &str| {
        let result =
            format!(r#"{{"tag": "{name}", "owner": {{"team": "ops", "lead": null}}, "at": [1, 2]}}"#);
        (format!(r#"create_tag {{"name": "{name}"}}"#), result)
    };
    let calls = ["red", "green", "blue"].map(made);
    let world = traffic(&[&calls.each_ref().map(|(call, result)| (call.as_str(), result.as_str()))]);
    let (call, result) = made("grün");
    assert_eq!(ask(&world, &[], &call), Some(result));
}

#[test]
fn an_unknown_tool_and_broken_arguments_are_unknown() {
    let (world, lines) = (world(), after_a_look().lines);
    assert_eq!([ask(&world, &lines, "shred_loan {}"), ask(&world, &lines, "get_loan {\"loan")], [None, None]);
}

#[test]
fn words_are_left_to_another_plugin() {
    let outcome = Mimic::simulate(world(), scene(&[], &after_a_look().lines, 0), message("say: Done."));
    assert!(matches!(outcome, Ok(Outcome::Unknown(_))));
}

#[test]
fn traffic_with_no_results_gives_no_world() {
    assert!(fit(vec![script(&["user: Hello".into(), "say: Hello".into()])]).is_empty());
}

#[test]
fn a_result_cannot_forge_another_in_the_memory() {
    let forged = "free\u{1e}get_room {\"room\":\"r2\"}\u{1f}0forged";
    let world = traffic(&[&[(r#"get_room {"room": "r1"}"#, forged)]]);
    assert_eq!(ask(&world, &[], r#"get_room {"room": "r2"}"#), None);
}
