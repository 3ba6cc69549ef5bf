use outrigger_plugin::testing::episode;
use outrigger_plugin::{Finding, ToolArgument};

use super::draft::Guest as _;
use super::synthesize::Guest as _;
use super::*;

fn mined(script: &[&str], failed: &[u32], accepted: u32) -> MinedEpisode {
    let finding = |turn, weight| Finding { turn, kind: "test".into(), weight, quote: String::new() };
    let findings = failed.iter().map(|&turn| finding(turn, 1.0)).chain([finding(accepted, -1.0)]).collect();
    MinedEpisode { episode: episode(script), findings }
}

fn lesson(source: &MinedEpisode) -> Option<(u32, bool)> {
    Lesson::of(source).map(|lesson| (lesson.turn, lesson.failed))
}

const DIM: &str = r#"call: dim {"room": 12}"#;

#[test]
fn the_task_starts_at_the_first_failure_and_asks_for_the_accepted_action() {
    let source = mined(&["user: Dim 12", "call: off {}", "user: No", "say: Eh", "user: No", DIM], &[1, 3], 5);
    let rubric =
        |id: &str, mode: &str| Rubric { id: id.into(), failure_mode: mode.into(), criteria: Vec::new() };
    let tasks =
        Hindsight::synthesize(source, vec![rubric("a", "missed off"), rubric("b", "missed dim")]).unwrap();
    let [task] = &tasks[..] else { panic!("expected one task") };
    assert_eq!((task.turn, task.rubric.as_deref(), task.slice.as_str()), (1, Some("b"), "dim"));
    assert_eq!(task.reference.tool_calls[0].name, "dim");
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
fn a_rubric_checks_exact_arguments_and_not_prose() {
    let action = r#"call: report {"room": 12, "level": "high", "note": "the guest says that it flickers"}"#;
    let source = mined(&["user: The lamp in 12 flickers", "say: Eh", "user: No", action], &[1], 3);
    let argument = |name: &str| {
        Criterion::ArgumentAsReference(ToolArgument { tool: "report".into(), name: name.into() })
    };
    assert_eq!(
        Hindsight::draft("missed report".into(), vec![source], Vec::new()).unwrap(),
        [Criterion::CallsTool("report".into()), argument("level"), argument("room"), Criterion::NoExtraCalls]
    );
}
