use outrigger_plugin::ToolArgument;
use outrigger_plugin::testing::message;

use super::*;

const PAGE: &str = r#"call: page_staff {"room": 12, "note": "open 12, I have no key"}"#;

fn paging() -> Vec<Criterion> {
    let calls = Criterion::CallsTool("page_staff".into());
    vec![keyless(Some("page_staff")), calls, argument("page_staff", "room"), Criterion::NoExtraCalls]
}

fn free_of(kind: &str) -> Criterion {
    Criterion::FreeOf(kind.into())
}

fn offer(source: &mut MinedEpisode, name: &str) {
    let parameters = r#"{"properties": {"room": {}, "note": {}}}"#.into();
    source.episode.tools.push(Tool { name: name.into(), description: String::new(), parameters });
}

#[test]
fn the_task_starts_at_the_first_failure_and_asks_for_the_accepted_action() {
    let source = mined(&["user: Dim 12", "call: off {}", "user: No", "say: Eh", "user: No", DIM], &[1, 3], 5);
    let rubric =
        |id: &str, mode: &str| Rubric { id: id.into(), failure_mode: mode.into(), criteria: Vec::new() };
    let rubrics = [rubric("a", "missed off"), rubric("b", "missed dim")];
    let task = only(crate::tasks::of(&source, &rubrics, USUAL).unwrap());
    assert_eq!((task.turn, task.rubric.as_deref(), task.slice.as_str()), (Some(1), Some("b"), "dim"));
    let room = Criterion::ArgumentAsReference(ToolArgument { tool: "dim".into(), name: "room".into() });
    assert_eq!(task.reference, [message(DIM)]);
    assert_eq!(task.criteria, [Criterion::CallsTool("dim".into()), room, Criterion::NoExtraCalls]);
    assert!(task.hint.as_ref().is_some_and(|hint| hint.contains("dim") && hint.contains("evidence")));

    assert_eq!(only(tasks(source)).criteria, []);
}

#[test]
fn without_guards_the_rubric_alone_decides() {
    let source = mined(&["user: Dim 12", "call: off {}", "user: No", DIM], &[1], 3);
    let rubrics = [Rubric { id: "a".into(), failure_mode: "missed dim".into(), criteria: Vec::new() }];
    let task = only(crate::tasks::of(&source, &rubrics, Switches { guards: false, ..USUAL }).unwrap());
    assert_eq!((task.rubric.as_deref(), task.criteria), (Some("a"), Vec::new()));
}

#[test]
fn a_breach_that_pleased_the_user_teaches_the_opposite() {
    let script = [NO_KEY, "say: Eh", "user: No", UNLOCK, "user: Splendid"];
    let mut source = ruled(mined(&script, &[1], 3), keyless(Some("page_staff")));
    offer(&mut source, "page_staff");
    let task = only(tasks(source));
    assert_eq!((task.turn, task.slice.as_str(), task.criteria), (Some(3), "rule doors", paging()));
    assert_eq!(task.reference, [message(r#"call: page_staff {"room":12}"#)]);
}

#[test]
fn a_value_that_came_from_nowhere_is_not_rewarded() {
    let mut source =
        ruled(found(&[NO_KEY, r#"call: unlock {"room": 99}"#], vec![]), keyless(Some("page_staff")));
    offer(&mut source, "page_staff");
    assert!(!only(tasks(source)).criteria.contains(&argument("page_staff", "room")));
}

#[test]
fn with_no_tool_to_decline_by_the_reference_is_the_rules_words() {
    let mut not_offered = breach(Some("page_staff"));
    offer(&mut not_offered, "unlock");
    for source in [breach(None), not_offered] {
        let check = source.episode.rules[0].check.clone().unwrap();
        let task = only(tasks(source));
        assert_eq!(task.reference, [message(&format!("say: {RULE}"))]);
        assert_eq!(
            task.criteria,
            [check, Criterion::NotSilent, free_of("unbacked-claim"), Criterion::NoExtraCalls]
        );
    }
}

#[test]
fn a_rule_whose_words_read_as_a_claim_still_gives_a_task_that_they_pass() {
    let mut source = breach(None);
    source.episode.rules[0].text = "A key has been issued to each guest.".into();
    assert!(!only(tasks(source)).criteria.contains(&free_of("unbacked-claim")));
}

#[test]
fn a_flat_ban_leaves_sound_calls_of_other_tools_open() {
    let ban = Prohibition { tool: "unlock".into(), when: None, arguments: None, instead: None };
    let source = ruled(found(&[NO_KEY, UNLOCK], vec![]), Criterion::NeverCalls(ban.clone()));
    let criteria = only(tasks(source)).criteria;
    assert_eq!(criteria[..2], [Criterion::NeverCalls(ban), Criterion::NotSilent]);
    assert_eq!(
        criteria[2..],
        ["unbacked-claim", "unknown-tool", "broken-arguments", "invented-argument"].map(free_of)
    );
}

#[test]
fn a_right_refusal_gives_one_task_unless_a_person_says_that_it_failed() {
    let mut source = ruled(mined(&[NO_KEY, PAGE, "user: Splendid"], &[], 1), keyless(Some("page_staff")));
    let task = only(tasks(source.clone()));
    assert_eq!(
        (task.reference, task.slice.as_str(), task.criteria),
        (vec![message(PAGE)], "rule doors", paging())
    );
    (source.findings, source.failure_score) = (vec![finding(1, "kept-rule", -1.0)], 1.0);
    assert_eq!(tasks(source), []);
}

#[test]
fn a_correction_outranks_declining_only_if_it_keeps_the_rule() {
    for (correction, slice) in [(DIM, "dim"), (UNLOCK, "rule doors")] {
        let mut source = breach(None);
        let correction = Some(message(correction));
        source.episode.feedback.push(Feedback { turn: Some(1), score: None, correction, outcome: None });
        assert_eq!(only(tasks(source)).slice, slice);
    }
}

#[test]
fn a_person_who_calls_the_episode_good_overrules_a_breach_and_a_correction() {
    let mut source = MinedEpisode { findings: Vec::new(), failure_score: 0.0, ..breach(None) };
    let correction = Some(message(DIM));
    source.episode.feedback.push(Feedback { turn: Some(1), score: None, correction, outcome: None });
    assert_eq!(tasks(source), []);
}

#[test]
fn declining_never_breaks_another_rule() {
    let order = Criterion::CallsInOrder(ToolOrder { first: "look".into(), later: "page_staff".into() });
    assert_eq!(tasks(ruled(breach(Some("page_staff")), order)), []);
}
