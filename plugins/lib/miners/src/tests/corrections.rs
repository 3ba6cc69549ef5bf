use episode_reader::{Evidence, Request, corrections};
use serde_json::json;

use super::*;

const TICKET: &str = r##"{"properties": {"team": {"$ref": "#/$defs/Team"}, "summary": {"type": "string"}},
    "$defs": {"Team": {"enum": ["it", "hr", "site_care", "site_care_north"]}}}"##;
const PAYSLIP: &str = "user: My payslip lacks overtime, can you look into it?";
const TO_IT: &str = r#"call: ticket {"team": "it", "summary": "Payslip lacks overtime"}"#;
const TO_HR: &str = r#"call: ticket {"team": "hr", "summary": "Overtime missing on payslip"}"#;

fn found(script: &[&str]) -> Vec<(String, Evidence)> {
    let found = corrections(&with_tools(&[("ticket", TICKET)], script));
    found.into_iter().map(|it| (it.describe(), it.evidence)).collect()
}

fn wanted(script: &[&str]) -> Vec<String> {
    let found = corrections(&with_tools(&[("ticket", TICKET)], script));
    found.into_iter().map(|it| format!("{} {}", it.field.name(), it.field.value)).collect()
}

#[test]
fn calling_again_with_another_value_is_a_correction_in_any_language() {
    for (words, evidence) in [
        ("Das gehört zu hr.", Evidence::Named),
        ("hr にお願いします", Evidence::Named),
        ("Eso es cosa de recursos humanos", Evidence::CalledAgain),
        ("No.", Evidence::Guessed),
    ] {
        let script = [PAYSLIP, TO_IT, "tool: ok", "say: Sent.", &format!("user: {words}"), TO_HR, "tool: ok"];
        assert_eq!(found(&script), [("`team` is `it` when it should be `hr`".into(), evidence)], "{words}");
        check_episode(&with_tools(&[("ticket", TICKET)], &script), &["1 corrected"]);
    }
}

#[test]
fn a_named_choice_counts_though_the_agent_never_makes_it() {
    for (words, choice) in [
        ("hr, not that", Some("hr")),
        ("Not IT, it is for site care", Some("site_care")),
        ("No, site care north", Some("site_care_north")),
        ("No, and not hr either", None),
        ("No, hr or site care", None),
        ("Thanks, I will tell hr", None),
        ("Does hr see this?", None),
        ("Not IT but hr", Some("hr")),
        ("Das gehört zu hr", Some("hr")),
        ("Danke, ich sage HR Bescheid", None),
        ("Que no vaya a hr", None),
        ("No thanks, hr has a spare", None),
    ] {
        let expected = Vec::from_iter(choice.map(|choice| format!("team {choice:?}")));
        assert_eq!(wanted(&[PAYSLIP, TO_IT, "tool: ok", &format!("user: {words}")]), expected, "{words}");
    }
}

#[test]
fn an_everyday_word_names_a_choice_only_where_it_is_meant() {
    let wanted = |words: &str| wanted(&[PAYSLIP, TO_HR, "tool: ok", &format!("user: {words}")]);
    assert_eq!(wanted("That isn't it."), [""; 0]);
    assert_eq!([wanted("No, IT please"), wanted("No, this is for it")], [[r#"team "it""#]; 2]);
}

#[test]
fn an_unlisted_value_is_named_by_following_from_the_request() {
    let request = "user: A train from Bergen to Oslo, Norway at 2pm";
    let call = r#"call: book {"from_city": "Bergen", "to_city": "Oslo, Norway", "time": "02:00"}"#;
    for (words, expected) in [
        ("Wrong time, it's 14:00.", &[r#"time "14:00""#][..]),
        ("Oslo, not that.", &[r#"to_city "Oslo""#]),
        ("No, Tromsø.", &[]),
        ("No, 16:00.", &[]),
    ] {
        assert_eq!(wanted(&[request, call, "tool: ok", &format!("user: {words}")]), expected, "{words}");
    }
}

#[test]
fn a_new_wish_corrects_nothing() {
    let lamp = r#"call: ticket {"team": "site_care", "summary": "Desk lamp flickers"}"#;
    let (oslo, bergen) = (r#"call: weather {"city": "Oslo"}"#, r#"call: weather {"city": "Bergen"}"#);
    let (first, second) = (r#"call: cancel {"order_id": "A1"}"#, r#"call: cancel {"order_id": "B2"}"#);
    for script in [
        [PAYSLIP, TO_IT, "tool: ok", "user: Meine Lampe flackert", lamp],
        ["user: Wetter in Oslo", oslo, "tool: ok", "user: Und in Bergen", bergen],
        ["user: Storniere A1 und B2", first, "tool: ok", "user: Jetzt B2", second],
        [
            "user: A table at 2pm",
            r#"call: book {"time": "14:00"}"#,
            "tool: ok",
            "user: Lieber 15 Uhr",
            r#"call: book {"time": "15:00"}"#,
        ],
    ] {
        assert_eq!(found(&script), [], "{script:?}");
    }
}

#[test]
fn a_value_that_the_agent_then_refuses_is_not_wanted() {
    let refusal = "say: I cannot send pay matters there, because of our policy.";
    assert_eq!(found(&[PAYSLIP, TO_HR, "tool: ok", "user: No, site care", refusal]), []);
}

#[test]
fn an_error_that_the_next_call_mends_is_a_correction() {
    let (wrong, right) =
        (r#"call: book {"stay": {"day": "3 May"}}"#, r#"call: book {"stay": {"day": "2031-05-03"}}"#);
    let script = ["user: Book 3 May", wrong, "tool: Error: bad day", right, "tool: ok"];
    let said = "`stay.day` is `3 May` when it should be `2031-05-03`";
    assert_eq!(found(&script), [(said.into(), Evidence::Mended)]);
    assert_eq!(found(&[script[0], wrong, script[2], right, script[2]]), []);

    let (first, second) = (r#"call: get {"order_id": "A17"}"#, r#"call: get {"order_id": "B22"}"#);
    assert_eq!(found(&["user: It is A17 or B22", first, "tool: Error: not found", second, "tool: ok"]), []);
}

#[test]
fn what_follows_from_a_request() {
    let prompt = outrigger_plugin::Message::new(outrigger_plugin::Role::System, "Today is 2024-02-28.");
    for (words, value, follows) in [
        ("at 2pm", json!("14:00"), true),
        ("at 2pm", json!("15:00"), false),
        ("a quarter to five", json!("16:45"), true),
        ("two rooms", json!(2), true),
        ("pay 1,200.50", json!(1200.5), true),
        ("room 120", json!(12), false),
        ("the day after tomorrow", json!("2024-03-01"), true),
        ("tomorrow", json!("2024-03-01"), false),
        ("on Monday", json!("2024-03-04"), true),
        ("on Monday", json!("2024-03-05"), false),
        ("am 11. März", json!("2024-03-11"), true),
        ("am 11. März", json!("2019-03-11"), false),
        ("from SF", json!("San Francisco"), true),
        ("from San Fran", json!("San Francisco"), true),
        ("from San Jose", json!("San Francisco"), false),
        ("look into it", json!("it"), false),
    ] {
        let request = Request::of([&prompt, &outrigger_plugin::testing::message(&format!("user: {words}"))]);
        assert_eq!(request.implies(&value), follows, "{value} from {words:?}");
    }
}

#[test]
fn a_next_request_whose_values_are_codes_or_commands_corrects_nothing() {
    let tool = r#"{"properties": {"state": {"enum": ["on", "off"]}, "action": {"enum": ["play", "pause"]}, "name": {}}}"#;
    for [request, first, next, second] in [
        ["Turn on the light", r#"{"state": "on"}"#, "Turn it off", r#"{"state": "off"}"#],
        ["Put some music on", r#"{"action": "play"}"#, "pause", r#"{"action": "pause"}"#],
        ["¿Y Apple?", r#"{"name": "AAPL"}"#, "Dime la de Microsoft hoy", r#"{"name": "MSFT"}"#],
        ["Wetter in Austria", r#"{"name": "Austria"}"#, "Jetzt Australia", r#"{"name": "Australia"}"#],
    ] {
        let lines = [
            format!("user: {request}"),
            format!("call: do {first}"),
            format!("user: {next}"),
            format!("call: do {second}"),
        ];
        assert_eq!(
            corrections(&with_tools(&[("do", tool)], &lines.each_ref().map(String::as_str))),
            [],
            "{next}"
        );
    }
}

#[test]
fn a_plain_word_does_not_correct_a_code() {
    let script = [
        "user: I want to modify the stay with ID UM3OG5",
        r#"call: get_stay {"stay_id": "UM3OG5"}"#,
        "tool: two nights",
        "say: It has two nights.",
        "user: No, modify the stay ID",
    ];
    assert!(corrections(&episode(&script)).is_empty());
}
