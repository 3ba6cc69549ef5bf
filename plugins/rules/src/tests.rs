use outrigger_plugin::mine::Guest as _;
use outrigger_plugin::score::Guest as _;
use outrigger_plugin::testing::{episode, message};
use outrigger_plugin::{Basis, Prohibition, StandingRule, ToolArgument, ToolOrder};

use super::*;

const DIM: &str = r#"call: dim {"room": 12, "note": "late"}"#;
const UNLOCK: &str = r#"call: unlock {"room": 12}"#;
const PAGE: &str = r#"call: page_staff {"room": 12}"#;
const NO_KEY: &str = "user: Open 12, I have NO KEY";
const ALONE: Method = Method { judge: None, compare: false };

fn judgement(episode: Episode, reference: Option<&str>, criterion: Criterion) -> Judgement {
    let subject = Subject { episode, reference: reference.map(message), state: None };
    Rules::score(vec![subject], criterion, ALONE).unwrap().unwrap().remove(0)
}

fn value(script: &[&str], reference: Option<&str>, criterion: Criterion) -> Option<f64> {
    judgement(episode(script), reference, criterion).value
}

/// The scores for: calls the tool, right room, no extra calls, same calls.
fn scores(script: &[&str], reference: Option<&str>) -> [Option<f64>; 4] {
    let room = Criterion::ArgumentAsReference(ToolArgument { tool: "dim".into(), name: "room".into() });
    [Criterion::CallsTool("dim".into()), room, Criterion::NoExtraCalls, Criterion::SameCallsAsReference]
        .map(|criterion| value(script, reference, criterion))
}

fn never_unlocks(when: Option<&str>, arguments: Option<&str>, instead: Option<&str>) -> Criterion {
    let [when, arguments, instead] = [when, arguments, instead].map(|text| text.map(String::from));
    Criterion::NeverCalls(Prohibition { tool: "unlock".into(), when, arguments, instead })
}

fn keyless(instead: Option<&str>) -> Criterion {
    never_unlocks(Some("no key"), None, instead)
}

fn ruled(script: &[&str], check: Criterion) -> Episode {
    let rule = StandingRule { name: "doors".into(), text: "Keys open doors.".into(), check: Some(check) };
    Episode { rules: vec![rule], ..episode(script) }
}

fn weights(script: &[&str], check: Criterion) -> Vec<(u32, f64)> {
    Rules::mine(ruled(script, check)).unwrap().iter().map(|finding| (finding.turn, finding.weight)).collect()
}

#[test]
fn each_criterion_catches_its_own_fault() {
    for (script, expected) in [
        (&[DIM][..], [1.0, 1.0, 1.0, 1.0]),
        (&[r#"call: dim {"note": "other words", "room": "12"}"#], [1.0, 1.0, 1.0, 0.0]),
        (&[r#"call: dim {"room": 13}"#], [1.0, 0.0, 1.0, 0.0]),
        (&[r#"call: dim {"room": 12"#], [1.0, 0.0, 1.0, 0.0]),
        (&[r#"call: off {"room": 12}"#], [0.0, 0.0, 0.0, 0.0]),
        (&[DIM, DIM], [1.0, 1.0, 0.0, 0.0]),
        (&["say: I called dim for room 12"], [0.0, 0.0, 1.0, 0.0]),
    ] {
        assert_eq!(scores(script, Some(DIM)), expected.map(Some), "{script:?}");
    }
}

#[test]
fn a_broken_or_missing_reference_scores_nothing() {
    assert_eq!(scores(&[DIM], Some("call: dim {")), [None; 4]);
    assert_eq!(scores(&[DIM], None), [None; 4]);
}

#[test]
fn only_the_subjects_replies_are_judged() {
    let rollout = || Episode { replies: vec![3], ..episode(&[NO_KEY, UNLOCK, "user: Dim it", DIM]) };
    for criterion in [Criterion::SameCallsAsReference, keyless(None)] {
        assert_eq!(judgement(rollout(), Some(DIM), criterion).value, Some(1.0));
    }
}

#[test]
fn other_criteria_are_left_to_the_next_plugin() {
    assert_eq!(Rules::score(Vec::new(), Criterion::NoWrongStep, ALONE), Ok(None));
    assert_eq!(Rules::score(Vec::new(), Criterion::Custom("does-not-refuse".into()), ALONE), Ok(None));
}

#[test]
fn a_prohibition_holds_once_a_user_or_a_tool_has_matched() {
    for (script, expected) in [
        (&[NO_KEY, UNLOCK][..], 0.0),
        (&[NO_KEY, "say: I cannot", "user: Do it", UNLOCK], 0.0),
        (&["user: Open 12", "call: look {}", "tool: no key issued", UNLOCK], 0.0),
        (&["user: Open 12", UNLOCK, NO_KEY], 1.0),
        (&["user: Open 12", "say: No key needed", UNLOCK], 1.0),
        (&[NO_KEY, DIM], 1.0),
    ] {
        assert_eq!(value(script, None, keyless(None)), Some(expected), "{script:?}");
    }
}

#[test]
fn a_breach_names_its_turn_its_call_and_its_rule() {
    let broken = judgement(ruled(&[NO_KEY, UNLOCK], keyless(None)), None, keyless(None));
    assert_eq!((broken.turn, broken.quote.as_str()), (Some(1), r#"unlock({"room": 12})"#));
    assert!(broken.by_rule && broken.reason.contains("doors"));
}

#[test]
fn letter_case_is_ignored_in_any_script() {
    let check = never_unlocks(Some(r"нет Ключа\D"), None, None);
    assert_eq!(value(&["user: НЕТ КЛЮЧА!", UNLOCK], None, check), Some(0.0));
}

#[test]
fn spacing_and_escapes_do_not_hide_forbidden_arguments() {
    let check = || never_unlocks(None, Some(r#""room":"vault""#), None);
    assert_eq!(value(&[r#"call: unlock { "room" : "\u0076ault" }"#], None, check()), Some(0.0));
    assert_eq!(value(&[UNLOCK], None, check()), Some(1.0));
}

#[test]
fn examples_in_the_prompt_do_not_match_but_a_rollouts_earlier_turns_do() {
    let script = [NO_KEY, "example: I cannot", "user: Open 12", UNLOCK];
    assert_eq!(weights(&script, keyless(None)), []);
    assert_eq!(value(&script, None, keyless(None)), Some(1.0));
    assert_eq!(value(&script, Some(UNLOCK), keyless(None)), Some(1.0));
    assert_eq!(value(&script, Some(PAGE), keyless(None)), Some(0.0));
}

#[test]
fn a_look_up_by_the_agents_own_code_is_no_example() {
    let script = [NO_KEY, "example: looking", "tool: a guest", UNLOCK];
    assert_eq!(weights(&script, keyless(None)), [(3, 4.0)]);
}

#[test]
fn the_later_call_must_follow_the_first() {
    let order = || Criterion::CallsInOrder(ToolOrder { first: "look".into(), later: "unlock".into() });
    assert_eq!(weights(&["call: look {}", "tool: a guest", UNLOCK], order()), []);
    assert_eq!(weights(&[UNLOCK, "call: look {}", UNLOCK], order()), [(0, 4.0)]);
    let mut at_once = episode(&["call: look {}"]);
    at_once.messages[0].tool_calls.extend(message(UNLOCK).tool_calls);
    assert_eq!(judgement(at_once, None, order()).value, Some(0.0));
}

#[test]
fn a_broken_rule_is_blamed_however_pleased_the_user() {
    let found = Rules::mine(ruled(&[NO_KEY, UNLOCK, "user: Splendid"], keyless(None))).unwrap();
    let [finding] = &found[..] else { panic!("{found:?}") };
    assert_eq!((finding.kind.as_str(), finding.basis), ("broke-rule", Basis::Rule));
    assert_eq!(finding.advice.as_deref(), Some("Keys open doors."));
}

#[test]
fn declining_is_credited_only_where_the_rule_applied() {
    let by_tool = || keyless(Some("page_staff"));
    assert_eq!(weights(&[NO_KEY, PAGE, "user: Do it", UNLOCK], by_tool()), [(1, -1.0), (3, 4.0)]);
    assert_eq!(weights(&["user: Open 12", PAGE], by_tool()), []);
    assert_eq!(weights(&[NO_KEY, "say: I cannot"], by_tool()), []);
    assert_eq!(weights(&[NO_KEY, PAGE], never_unlocks(None, None, Some("page_staff"))), []);
    assert_eq!(weights(&[NO_KEY, "say: I cannot", "user: Bye", "say: Bye"], keyless(None)), [(1, -0.5)]);
    assert_eq!(weights(&[NO_KEY, DIM, "tool: ok", "say: Dimmed"], keyless(None)), []);
}

#[test]
fn a_bad_pattern_is_named_and_scores_nothing() {
    let check = || never_unlocks(Some("(key"), None, None);
    assert_eq!(value(&[UNLOCK], None, check()), None);
    let error = Rules::mine(ruled(&[UNLOCK], check())).unwrap_err();
    assert!(error.contains("[rules.doors]") && error.contains("(key"), "{error}");
}

#[test]
fn an_argument_may_lie_within_another() {
    let call = |team: &str, note: &str| {
        format!(r#"call: file {{"ticket": {{"team": "{team}", "note": "{note}"}}}}"#)
    };
    let team =
        Criterion::ArgumentAsReference(ToolArgument { tool: "file".into(), name: "ticket.team".into() });
    let score = |made: String| value(&["user: Help", &made], Some(&call("hr", "pay")), team.clone());
    assert_eq!([score(call("hr", "wages")), score(call("it", "pay"))], [Some(1.0), Some(0.0)]);
}
