use outrigger_plugin::testing::message;

use super::*;
use crate::{flag, tasks};

fn offering(script: &[&str], blamed: &[u32]) -> MinedEpisode {
    let mut source = found(script, blamed.iter().map(|&turn| finding(turn, "corrected", 1.5)).collect());
    let tool = |(name, required): (&str, &str)| Tool {
        name: name.into(),
        description: String::new(),
        parameters: format!(r#"{{"properties": {{"room": {{}}}}, "required": ["{required}"]}}"#),
    };
    let tools =
        [("dim", "room"), ("unlock", "room"), ("warm_room", "room"), ("airRoom", "room"), ("book", "day")];
    source.episode.tools = tools.map(tool).into();
    source
}

fn unmet(source: &MinedEpisode) -> Vec<Task> {
    tasks::of(source, &[], Switches { unmet_requests: Unmet::All, ..USUAL }).unwrap()
}

#[test]
fn a_request_that_was_never_met_gives_a_task_at_the_first_failure_unless_that_is_switched_off() {
    let script = ["user: 12 is cold", DIM, "user: Wrong", DIM, "user: No. Just warm 12", DIM];
    let source = offering(&script, &[1, 3]);
    let [task] = &unmet(&source)[..] else { panic!() };
    assert_eq!((task.turn, task.slice.as_str()), (Some(1), "warm_room"));
    assert_eq!(task.reference, [message(r#"call: warm_room {"room":12}"#)]);
    assert_eq!(tasks::of(&source, &[], Switches { unmet_requests: Unmet::None, ..USUAL }), Ok(vec![]));
}

#[test]
fn only_a_plain_request_for_one_other_tool_counts() {
    for (reaction, wanted) in [
        ("No, AIR the room", Some("airRoom")),
        ("Don't dim it, warm it", Some("warm_room")),
        ("I said warm 12 and you dim it", Some("warm_room")),
        ("Wrong, and don’t unlock it", None),
        ("Do that rather than unlock it", None),
        ("Wrong, warm it or air it", None),
        ("Wrong room", None),
        ("Wrong, it is lukewarm", None),
        ("Wrong, dim it", None),
        ("Wrong, book it", None),
    ] {
        let tasks = unmet(&offering(&["user: See to 12", DIM, &format!("user: {reaction}")], &[1]));
        assert_eq!(tasks.first().map(|task| task.slice.as_str()), wanted, "{reaction}");
    }
}

#[test]
fn a_rule_a_label_or_a_doubt_outranks_the_request() {
    let script = [NO_KEY, DIM, "user: No, unlock it"];
    let source = offering(&script, &[1]);
    assert_eq!(unmet(&source).len(), 1);
    assert_eq!(unmet(&ruled(source.clone(), keyless(Some("page_staff")))), []);
    assert_eq!(unmet(&MinedEpisode { failure_score: 0.0, ..source }), []);
    assert_eq!(unmet(&offering(&script, &[])), []);
    assert_eq!(unmet(&offering(&["user: Open 40", DIM, "user: No, unlock it"], &[1])), []);
}

#[test]
fn the_setting_is_true_or_false() {
    assert_eq!([None, Some("false".into())].map(|it| flag("a", it, true)), [Ok(true), Ok(false)]);
    assert!(flag("a", Some("yes".into()), false).is_err_and(|error| error.contains("`a` is \"yes\"")));
}

#[test]
fn the_request_may_need_a_look_up() {
    let find = r#"call: find {"guest": "Ada"}"#;
    let script = ["user: Ada is cold", find, "tool: Room 12", DIM, "tool: Done", "user: No, warm it"];
    let task = only(unmet(&offering(&script, &[3])));
    assert_eq!((task.turn, outline(&task.reference)), (Some(1), vec!["find", "Room 12", "warm_room"]));
}
