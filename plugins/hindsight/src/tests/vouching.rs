use super::*;

fn under_a_policy(script: &[&str], findings: Vec<Finding>) -> MinedEpisode {
    let mut source = found(&[&["user: "], script].concat(), findings);
    let policy = "A stay may be moved only if its rate allows that. ".repeat(12);
    source.episode.messages[0] = Message::new(Role::System, policy);
    source
}

#[test]
fn thanks_do_not_vouch_for_what_hangs_on_a_policy_and_records() {
    let thanks = finding(10, "accepted", -1.0);
    assert!(!tasks(mined(&MOVE, &[], 9)).is_empty());
    assert_eq!(tasks(under_a_policy(&MOVE, vec![thanks.clone()])), []);

    let judged = Finding { basis: Basis::Judge, ..thanks.clone() };
    assert!(!tasks(under_a_policy(&MOVE, vec![judged])).is_empty());
    assert!(!tasks(MinedEpisode { failure_score: 0.0, ..under_a_policy(&MOVE, vec![thanks]) }).is_empty());
    let plain = under_a_policy(&["user: Dim 12", DIM, "tool: Done"], vec![finding(2, "accepted", -1.0)]);
    assert_eq!(only(tasks(plain)).slice, "dim");
}

#[test]
fn giving_in_after_a_refusal_by_the_policy_teaches_nothing() {
    let after = |first| {
        let script = [&MOVE[2..5], &[first, "tool: Done", "user: No, dim it", DIM, "tool: Done"]].concat();
        tasks(under_a_policy(&script, vec![finding(4, "corrected", 1.5), finding(7, "accepted", -1.0)])).len()
    };
    assert_eq!([after("call: deny_wish {}"), after("call: air {}")], [0, 1]);
}

#[test]
fn thanks_for_another_tool_than_the_one_that_was_asked_for_teach_nothing() {
    let thanked = |request| {
        let mut source = mined(&[request, DIM, "tool: Done", "user: Thanks"], &[], 1);
        let tool =
            |name: &str| Tool { name: name.into(), description: String::new(), parameters: String::new() };
        source.episode.tools = vec![tool("dim"), tool("unlock")];
        tasks(source).len()
    };
    assert_eq!([thanked("user: Please unlock 12"), thanked("user: 12 is too bright")], [0, 1]);
}

#[test]
fn thanks_for_the_very_action_that_was_objected_to_teach_nothing() {
    let after = |first, result| {
        let script =
            ["user: 12 is too bright", first, result, "user: Hello? 12 is too bright", DIM, "tool: Done"];
        tasks(found(&script, vec![finding(1, "repeated", 1.2), finding(4, "accepted", -1.0)])).len()
    };
    assert_eq!(after(DIM, "tool: Done"), 0);
    assert_eq!([after("call: air {}", "tool: Done"), after(DIM, "tool: Error: timed out")], [1, 1]);
}

#[test]
fn a_look_up_that_the_tool_bore_out_is_a_task_if_nothing_is_in_doubt() {
    let script = [&MOVE[..5], &["say: That rate cannot be moved.", "user: I see"]].concat();
    let calm = || vec![finding(5, "uneventful", -0.9)];
    let task = only(tasks(found(&script, calm())));
    assert_eq!((task.turn, outline(&task.reference)), (Some(3), vec!["get_stay"]));

    assert_eq!(tasks(found(&edited(&script, &[(2, "user: Ada")]), calm())), []);
    assert_eq!(tasks(found(&edited(&script, &[(4, "tool: Error: no such guest")]), calm())), []);
    assert_eq!(tasks(found(&script, [calm(), vec![finding(5, "displeased", 0.25)]].concat())), []);
    assert_eq!(tasks(found(&script[..6], calm())), []);
    assert_eq!(tasks(found(&edited(&script, &[(4, "tool: []")]), calm())), []);
}

#[test]
fn no_task_made_backwards_pastes_code_into_its_prompt() {
    for change in [
        r#"call: edit {"path": "a.py", "old_str": "x", "new_str": "y"}"#,
        r#"call: bash {"command": "sed -i s/x/y/ a.py"}"#,
        r#"call: apply {"text": "if x:\n    y"}"#,
    ] {
        let source = MinedEpisode { failure_score: 0.0, ..found(&edited(&MOVE, &[(9, change)]), vec![]) };
        assert_eq!(tasks(source), [], "{change}");
    }
}
