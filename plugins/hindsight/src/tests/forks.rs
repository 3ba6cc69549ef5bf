use super::*;

const ASK: &str = "user: It is too bright for Ada";
const FIND: &str = r#"call: find {"guest": "Ada"}"#;
const FOUND: &str = "tool: Room 12";
const AIR: &str = r#"call: air {"room": 12}"#;
const DONE: &str = "tool: Done";
const SOLUTION: [&str; 4] = ["find", "Room 12", "dim", "Done"];

fn start(source: MinedEpisode) -> (Option<u32>, u32) {
    let task = only(tasks(source).into_iter().filter(|task| task.opening.is_none()).collect());
    (task.turn, task.turns)
}

#[test]
fn a_failure_is_forked_before_its_look_up_whichever_turn_is_blamed() {
    let script = [ASK, FIND, FOUND, AIR, DONE, "user: No", FIND, "tool: Room 12, aired", DIM, DONE];
    let rubrics = [Rubric { id: "a".into(), failure_mode: "missed dim".into(), criteria: Vec::new() }];
    for blamed in [1, 3] {
        let task = only(crate::tasks::of(&mined(&script, &[blamed], 8), &rubrics, USUAL).unwrap());
        assert_eq!((task.turn, task.turns, task.rubric.as_deref()), (Some(1), 4, Some("a")));
        assert_eq!(outline(&task.reference), SOLUTION);
        assert_eq!(outline(&task.planted), SOLUTION[..2]);
        assert_eq!(task.criteria, [Criterion::SameChangesAsReference]);
        assert_eq!(task.user, Some(User { goal: ASK[6..].into(), facts: Vec::new() }));
        assert!(task.hint.unwrap().contains("call find, then call dim"));
    }
}

#[test]
fn every_true_look_up_is_planted_and_only_the_needed_chain_is_in_the_reference() {
    let chain = [r#"call: get_key {"guest": "Ada"}"#, "tool: K77", r#"call: find {"key": "K77"}"#, FOUND];
    let idle = ["call: get_time {}", "tool: Noon", "call: get_day {}", "tool: Error: busy"];
    let task = only(tasks(mined(&[&[ASK][..], &idle, &chain, &[DIM, DONE]].concat(), &[], 9)));
    assert_eq!(outline(&task.reference), ["get_key", "K77", "find", "Room 12", "dim", "Done"]);
    assert_eq!(outline(&task.planted), ["get_time", "Noon", "get_key", "K77", "find", "Room 12"]);
}

#[test]
fn an_example_in_the_prompt_supplies_nothing() {
    let script = ["user: Dim 12", "example: Dimmed 12", ASK, FIND, FOUND, DIM, DONE];
    assert_eq!(start(mined(&script, &[], 5)), (Some(3), 4));
}

#[test]
fn what_the_user_gave_when_asked_is_a_fact() {
    let script = |answer| ["user: Too bright", "say: Which guest?", answer, FIND, FOUND, DIM, DONE];
    let task = only(tasks(mined(&script("user: Ada"), &[], 5)));
    assert_eq!(task.user.unwrap().facts, [Fact { name: "guest".into(), value: "Ada".into() }]);
    assert_eq!(outline(&task.reference)[..3], ["What is the guest?", "The guest is Ada.", "find"]);
    let new_wish = "user: Ada, and now that I think of it what I really want is to have the lights down";
    assert_eq!(start(mined(&script(new_wish), &[], 5)), (Some(3), 4));
}

#[test]
fn the_agent_is_not_asked_to_doubt_the_user_or_to_speak_if_it_never_does() {
    let rest = ["user: No, Ada", FIND, FOUND, DIM, DONE];
    let misled = ["user: Dim Bo's", r#"call: find {"guest": "Bo"}"#, "tool: Room 9", "say: Room 9?"];
    assert_eq!(start(mined(&[&misled[..], &rest].concat(), &[1], 7)), (Some(5), 4));
    let mute = ["user: Too bright", "call: get_time {}", "tool: Noon"];
    assert_eq!(start(mined(&[&mute[..], &rest].concat(), &[1], 6)), (Some(4), 4));
}

#[test]
fn what_was_seen_after_a_change_is_not_planted_before_it() {
    let script = [ASK, r#"call: move {"guest": "Ada"}"#, DONE, "user: No", FIND, FOUND, DIM, DONE];
    assert_eq!(start(mined(&script, &[1], 6)), (Some(4), 4));
}

#[test]
fn a_change_that_nobody_rejected_is_not_skipped() {
    assert_eq!(start(mined(&[ASK, FIND, FOUND, AIR, DONE, DIM, DONE], &[], 5)), (Some(5), 1));
}

#[test]
fn a_needless_look_up_leaves_the_task_at_one_turn_unless_a_rule_wants_it() {
    let source = mined(&["user: Dim 12 for Ada", FIND, FOUND, DIM, DONE], &[], 3);
    assert_eq!(start(source.clone()), (Some(3), 1));
    let order = Criterion::CallsInOrder(ToolOrder { first: "find".into(), later: "dim".into() });
    assert_eq!(outline(&only(tasks(ruled(source, order))).reference), SOLUTION);
}
