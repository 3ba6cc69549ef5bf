use super::*;

fn calling(request: &str, call: &str, result: &str, expected: &[&str]) {
    check(&[&format!("user: {request}"), &format!("call: {call}"), &format!("tool: {result}")], expected);
}

#[test]
fn an_identifier_from_nowhere_is_blamed_in_any_language() {
    for request in ["Open my ticket", "打开我的工单", "افتح تذكرتي"] {
        calling(request, r#"get_ticket {"ticketId": "TK4821"}"#, "[]", &["1 invented-argument"]);
    }
    calling("Write to Ann", r#"mail {"to": "ann@example.com"}"#, "ok", &["1 invented-argument"]);
}

#[test]
fn an_identifier_may_have_been_spelt_another_way() {
    for request in ["It is TK4821.", "It is tk 48-21", "工单TK4821在哪里", "チケットはＴＫ４８２１です"]
    {
        calling(request, r#"get_ticket {"ticket_id": "TK4821"}"#, "[]", &[]);
    }
}

#[test]
fn a_browser_must_have_shown_the_element() {
    let clicking =
        |call| episode(&["user: Sign in", "call: snapshot {}", "tool: button [ref=e114]", call, "tool: ok"]);
    check_episode(&clicking(r#"call: click {"ref": "e114"}"#), &[]);
    check_episode(&clicking(r#"call: click {"ref": "e907"}"#), &["3 invented-argument"]);
}

#[test]
fn a_later_mention_is_no_source() {
    check(
        &["user: Open it", r#"call: get {"id": "TK4821"}"#, "tool: []", "user: I mean TK4821"],
        &["1 invented-argument"],
    );
}

#[test]
fn what_the_agent_is_meant_to_work_out_is_not_invented() {
    for call in [
        r#"plan {"date": "2031-05-17", "time": "09:30", "amount": 4821, "valid": "yes"}"#,
        r#"write_file {"path": "migration_20310517.sql", "content": "X12345"}"#,
        r#"edit {"line_number": 4821}"#,
        r#"bash {"command": "sleep 1234"}"#,
        r#"goto {"url": "https://example.com/48213"}"#,
        r#"click {"x": 1312, "y": 744}"#,
    ] {
        calling("Go", call, "ok", &[]);
    }
}

#[test]
fn a_value_that_the_schema_offers_has_a_source() {
    let schema = r#"{"properties": {"plan_id": {"enum": ["PRO2031"]}}}"#;
    check_episode(
        &with_tools(&[("pick", schema)], &["user: Go", r#"call: pick {"plan_id": "PRO2031"}"#]),
        &[],
    );
}

#[test]
fn a_good_guess_or_a_new_name_is_a_hint() {
    calling("Go", r#"get {"id": "TK4821"}"#, "TK4821 is open", &["1 invented-argument?"]);
    calling("Go", r#"todo_write {"id": "parser", "done": false}"#, "ok", &["1 invented-argument?"]);
}
