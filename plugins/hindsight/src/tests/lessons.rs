use super::*;
use crate::lesson::Lesson;

fn lesson(source: &MinedEpisode) -> Option<(u32, bool)> {
    Lesson::all(source, Unmet::default()).last().map(|lesson| (lesson.turn, lesson.failed))
}

#[test]
fn a_success_is_a_lesson_too() {
    assert_eq!(lesson(&mined(&["user: Dim 12", DIM], &[], 1)), Some((1, false)));
}

#[test]
fn a_failure_on_an_earlier_request_is_not_blamed() {
    let script = ["user: Lock 12", "call: off {}", "user: No", "call: lock {}", "user: Now dim it", DIM];
    assert_eq!(lesson(&mined(&script, &[1], 5)), Some((5, false)));
}

#[test]
fn the_agent_is_not_asked_for_what_it_could_not_know() {
    let script = ["user: Dim 120", "call: off {}", "user: No, dim 12", DIM];
    assert_eq!(lesson(&mined(&script, &[1], 3)), Some((3, false)));
}

#[test]
fn a_tool_that_failed_on_the_right_call_is_not_the_agents_failure() {
    let script = ["user: Dim 12", DIM, "tool: Error: busy", r#"call: dim {"room":12}"#];
    assert_eq!(lesson(&mined(&script, &[1], 3)), Some((3, false)));
}

#[test]
fn accepted_prose_teaches_nothing() {
    assert_eq!(lesson(&mined(&["user: Hello", "say: Hello"], &[], 1)), None);
}

#[test]
fn hints_neither_blame_nor_credit() {
    let script = ["user: Dim 12", "say: Eh", "user: Well?", DIM];
    let found = |blame, credit| found(&script, vec![finding(1, "a", blame), finding(3, "b", credit)]);
    assert_eq!(lesson(&found(0.9, -1.0)), Some((3, false)));
    assert_eq!(lesson(&found(1.0, -0.9)), None);
}

#[test]
fn an_action_is_not_moved_before_the_call_that_must_precede_it() {
    let order = Criterion::CallsInOrder(ToolOrder { first: "look".into(), later: "dim".into() });
    let source = mined(&["user: Dim 12", "say: Eh", "user: No", "call: look {}", "tool: lit", DIM], &[1], 5);
    assert_eq!(lesson(&source), Some((1, true)));
    assert_eq!(lesson(&ruled(source, order)), Some((5, false)));
}
