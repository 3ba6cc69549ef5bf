use outrigger_plugin::synthesize::Parent;

use super::*;

const CHAIN: [&str; 7] = [
    "user: It is too bright for guest G5512",
    r#"call: get_key {"guest_id": "G5512"}"#,
    "tool: K77",
    r#"call: find {"key": "K77"}"#,
    "tool: Room 12",
    DIM,
    "tool: Done",
];

/// As the host asks for them.
fn variants(source: &MinedEpisode, task: &Task, harder: bool) -> Vec<Task> {
    let recorded = source.episode.messages[..task.turn.unwrap() as usize].to_vec();
    let task = Task { opening: task.opening.clone().or(Some(recorded)), ..task.clone() };
    crate::variants::of(&source.episode, &Parent { task, harder })
}

#[test]
fn an_easier_task_starts_later_and_a_harder_one_of_that_goes_half_way_back() {
    let source = mined(&CHAIN, &[], 5);
    let task = only(tasks(source.clone()));
    let later = only(variants(&source, &task, false));
    assert_eq!((later.opening.as_ref().unwrap().len(), later.turns), (5, task.turns - 2));
    assert_eq!(outline(&later.reference), ["dim", "Done"]);
    assert_eq!(later.hint.as_deref(), Some("To do what the user wants, call dim. Change nothing else."));
    assert_eq!(variants(&source, &later, false), []);

    let earlier = only(variants(&source, &later, true));
    assert_eq!(outline(&earlier.reference), ["find", "Room 12", "dim", "Done"]);
    assert_eq!(outline(&earlier.opening.unwrap()[1..]), ["get_key", "K77"]);
}

#[test]
fn an_easier_user_gives_the_facts_at_once() {
    let source = found(&MOVE, vec![]);
    let task = only(tasks(source.clone()));
    let told = &variants(&source, &task, false)[0];
    assert!(request(told).ends_with(&task.reference[1].text));
    assert_eq!(told.reference, task.reference[2..]);
}

#[test]
fn a_harder_user_holds_a_fact_back_if_the_agent_can_ask() {
    let mute = mined(&CHAIN, &[], 5);
    assert_eq!(variants(&mute, &only(tasks(mute.clone())), true), []);

    let source = mined(&[&["user: Hello", "say: Hello"][..], &CHAIN].concat(), &[], 7);
    let task = only(variants(&source, &only(tasks(source.clone())), true));
    assert_eq!(request(&task), "It is too bright for guest [ask me]");
    assert_eq!(outline(&task.reference)[..3], ["What is the guest id?", "The guest id is G5512.", "get_key"]);
    let fact = Fact { name: "guest_id".into(), value: "G5512".into() };
    assert_eq!(task.user, Some(User { goal: request(&task).into(), facts: vec![fact] }));
}

#[test]
fn a_harder_world_has_a_look_alike_of_what_the_user_named() {
    let source = found(&MOVE, vec![]);
    let parent = only(tasks(source.clone()));
    let task = variants(&source, &parent, true).pop().unwrap();
    let rooms: Vec<serde_json::Value> = serde_json::from_str(&task.planted[3].text).unwrap();
    let [_, twin, wanted] = &rooms[..] else { panic!("{rooms:?}") };
    assert!(twin["floor"] == wanted["floor"] && twin["room_id"] != wanted["room_id"]);
    assert_eq!(wanted["room_id"], last_argument(&task, "room_id"));
    assert_eq!((task.opening, task.reference), (parent.opening, parent.reference));
}

#[test]
fn a_task_of_one_turn_has_none() {
    let source =
        mined(&["user: Hello", "say: Hello", "user: Dim G5512", r#"call: dim {"id": "G5512"}"#], &[], 3);
    let task = only(tasks(source.clone()));
    assert_eq!([true, false].map(|harder| variants(&source, &task, harder)), [[], []]);
}
