use super::*;

fn calls(steps: &[(&str, &str)]) -> Episode {
    let mut lines = vec!["user: Go".to_owned()];
    lines
        .extend(steps.iter().flat_map(|(call, result)| [format!("call: {call}"), format!("tool: {result}")]));
    episode(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn a_loop_blames_the_first_repeat_in_any_language() {
    let looping = calls(&[(r#"搜索 {"词": "灯"}"#, "没有结果"); 3]);
    check_episode(&looping, &["3 loop"]);
    assert_eq!(signals(&looping)[0].quote, r#"3 times: 搜索({"词": "灯"})"#);
}

#[test]
fn layout_does_not_hide_a_loop() {
    check_episode(
        &calls(&[(r#"f {"a":1,"b":2}"#, "x"), (r#"f {"b": 2, "a": 1}"#, "x"), (r#"f { "a":1,"b":2 }"#, "x")]),
        &["3 loop"],
    );
}

#[test]
fn going_back_and_forth_between_pages_is_a_loop() {
    check_episode(&calls(&[("click {}", "cart"), ("go_back {}", "shop")].repeat(3)), &["5 loop"]);
}

#[test]
fn one_repeat_is_a_hint() {
    check_episode(&calls(&[("get {}", "x"); 2]), &["3 repeated-call?"]);
}

#[test]
fn waiting_and_progress_are_no_loop() {
    for steps in [
        &[("get_job {}", "pending"); 4][..],
        &[("scroll {}", "ok"); 4],
        &[(r#"click {"text": "Next"}"#, "clicked"); 4],
        &[("f {}", "läuft"), ("f {}", "läuft"), ("f {}", "läuft"), ("f {}", "fertig")],
        &[("f {}", "1"), ("f {}", "2"), ("f {}", "3")],
        &[("test {}", "ok"), ("edit {}", "a"), ("test {}", "ok"), ("edit {}", "b"), ("test {}", "ok")],
    ] {
        check_episode(&calls(steps), &[]);
    }
}

#[test]
fn waiting_for_ever_is_a_loop() {
    check_episode(&calls(&[("get_job {}", "pending"); 40]), &["3 loop"]);
}

#[test]
fn a_new_request_may_need_the_same_call() {
    let rounds =
        ["user: Time?", "user: And now?", "user: Once more"].map(|ask| [ask, "call: clock {}", "tool: noon"]);
    check(&rounds.concat(), &[]);
}
