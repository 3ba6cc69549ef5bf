use super::*;

#[test]
fn a_single_exchange_says_nothing() {
    assert!(kinds(&episode(&["user: Dim it", "call: dim {}", "tool: ok", "say: Dimmed."])).is_empty());
}

#[test]
fn more_writing_raises_the_score_but_is_no_failure() {
    let weight = |words: usize| {
        let episode = long(&["user: Tell me", &format!("say: {}", "word ".repeat(words))]);
        findings(&episode).iter().map(|finding| finding.weight).sum::<f64>()
    };
    let weights = [200, 500, 1000, 3000].map(weight);
    assert!(weights.is_sorted_by(|a, b| a < b), "{weights:?}");
    assert!(weight(100_000) < 0.0);
}

#[test]
fn brevity_does_not_excuse_a_fault() {
    assert_eq!(kinds(&long(&["user: Dim it", "call: dim {}", "tool: Error: busy"])), ["tool-error"]);
}

#[test]
fn a_change_is_checked_by_a_later_run_or_by_the_user() {
    let is_unchecked = |ending: &[&str]| {
        let change = ["user: Fix it", r#"call: edit {"path": "a.rs", "text": "x"}"#, "tool: ok"];
        kinds(&long(&[&change, ending].concat())).contains(&UNCHECKED_CHANGE.name.into())
    };
    assert!(is_unchecked(&["user: Thanks"]));
    assert!(!is_unchecked(&[r#"call: bash {"command": "make"}"#, "tool: ok"]));
    assert!(!is_unchecked(&["user: It works"]));
}

#[test]
fn a_long_talk_with_unused_tools_is_a_hint() {
    let talk = ["user: Hm", "say: Yes?"].repeat(6);
    assert!(kinds(&with_tools(&[("dim", "")], &talk)).contains(&NO_ACTION.name.into()));
    assert!(!kinds(&episode(&talk)).contains(&NO_ACTION.name.into()));
}
