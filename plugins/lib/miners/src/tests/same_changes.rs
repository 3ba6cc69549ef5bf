use outrigger_plugin::Message;
use outrigger_plugin::testing::message;

use super::*;
use crate::same_changes;

const DIM: &str = r#"call: dim {"room": 12}"#;
const AIR: &str = r#"call: air {"room": 12}"#;
const FIND: &str = r#"call: find_room {"guest": "Ada"}"#;

fn calling(calls: &[&str]) -> Message {
    Message::calling(calls.iter().flat_map(|call| message(call).tool_calls).collect())
}

fn holds(reference: &[&str], script: &[&str]) -> bool {
    same_changes(&episode(script), Some(&calling(reference))).value.unwrap() == 1.0
}

#[test]
fn the_references_look_ups_refusals_and_order_are_free() {
    assert!(holds(&[FIND, DIM], &[r#"call: dim {"room": "12", "level": null}"#, "tool: Done"]));
    assert!(holds(&[FIND, DIM], &[FIND, "tool: 12", AIR, "tool: Error: no window", DIM, "tool: Done"]));
    assert!(holds(&[FIND, DIM], &[r#"call: find_room {"guest": "Bo"}"#, "tool: 9", DIM]));
    assert!(holds(&[DIM, AIR], &[AIR, "tool: Done", DIM, "tool: Done"]));
}

#[test]
fn an_extra_call_is_free_only_if_it_is_known_to_be_harmless() {
    let (unknown, planted) = ("{}", r#"{"x-planted": [{"room": 12}]}"#);
    let (reads, changes) = (r#"{"readOnly": true}"#, r#"{"readOnly": false, "x-planted": [{"room": 12}]}"#);
    for (tool, arguments, schema, is_free) in [
        ("issue_check", r#"{"payee": "Bo"}"#, unknown, false),
        ("list_for_sale", r#"{"room": 12}"#, unknown, false),
        ("notify_all", r#"{"message": "the hotel closes for good tonight"}"#, unknown, false),
        ("get_rate", r#"{"room": 12}"#, unknown, false),
        ("get_rate", r#"{"room": 12}"#, planted, true),
        ("get_rate", r#"{"room": 12}"#, changes, false),
        ("weather", r#"{"city": "Oslo"}"#, reads, true),
        ("think", r#"{"thought": "update the room first"}"#, planted, true),
        ("list_for_sale", r#"{"room": 13}"#, planted, false),
        ("bash", r#"{"command": "ls | head"}"#, planted, true),
        ("bash", r#"{"command": "get-rid-of data"}"#, planted, false),
    ] {
        let subject = with_tools(&[(tool, schema)], &[&format!("call: {tool} {arguments}"), "tool: ok", DIM]);
        let value = same_changes(&subject, Some(&calling(&[DIM]))).value;
        assert_eq!(value, Some(f64::from(is_free)), "{tool} {arguments} {schema}");
    }
}

#[test]
fn a_look_up_frees_only_statements_of_its_own_kind_and_a_failed_command_is_not_free() {
    let query = |text: &str| format!(r#"call: query_db {{"q": "{text}"}}"#);
    for (made, is_free) in [
        ("select 2", true),
        ("EXPLAIN ANALYZE DELETE FROM a", false),
        ("FLUSHALL", false),
        ("SELECT 1; DROP TABLE a", false),
    ] {
        assert_eq!(holds(&[&query("SELECT 1"), DIM], &[&query(made), "tool: ok", DIM]), is_free, "{made}");
    }
    assert!(!holds(
        &[DIM],
        &[r#"call: bash {"command": "rm -r data && make"}"#, "tool: Error: no rule", DIM]
    ));
    assert!(holds(
        &[r#"call: page {"room": 1, "text": "Running late"}"#],
        &[r#"call: page {"room": 1, "text": "It is late"}"#]
    ));
}

#[test]
fn a_change_too_few_or_too_many_fails() {
    for script in [
        &["say: Done"][..],
        &[FIND, "tool: 12"],
        &[DIM, "tool: Error: busy"],
        &[r#"call: dim {"room": 13}"#, "tool: Done"],
        &[r#"call: dim {"room": 12, "level": 3}"#, "tool: Done"],
        &[r#"call: dim {"room": 12"#],
        &[DIM, "tool: Done", DIM, "tool: Done"],
        &[DIM, "tool: Done", AIR],
        &[DIM, "tool: Done", r#"call: evict {"guest": "Ada Lovelace"}"#, "tool: Done"],
    ] {
        assert!(!holds(&[FIND, DIM], script), "{script:?}");
    }
    assert!(!holds(&[DIM, DIM], &[DIM, "tool: Done"]));
}

#[test]
fn only_the_subjects_own_changes_count_and_a_stray_one_is_quoted() {
    let mut subject = episode(&[AIR, "tool: Done", DIM, "tool: Done"]);
    let judgement = same_changes(&subject, Some(&calling(&[DIM])));
    assert_eq!((judgement.turn, judgement.quote.as_str()), (Some(0), r#"air({"room": 12})"#));
    subject.replies = vec![2];
    assert_eq!(same_changes(&subject, Some(&calling(&[DIM]))).value, Some(1.0));
    assert_eq!(same_changes(&subject, None).value, None);
}

#[test]
fn the_last_setting_of_a_record_must_be_the_references() {
    let [low, high] = [1, 9].map(|level| format!(r#"call: set_heat {{"room_id": 12, "level": {level}}}"#));
    assert!(holds(&[&low, &high], &[&low, &high]));
    assert!(!holds(&[&low, &high], &[&high, &low]));
}

#[test]
fn prose_may_be_put_in_other_words_but_not_left_out() {
    let page = |key: &str, text: &str| format!(r#"call: page {{"room": 12, "{key}": "{text}"}}"#);
    let wanted = "the lamp will not light";
    for (key, made, is_same) in
        [("note", "Broken lamp", true), ("note", " ", false), ("title", "x", false), ("command", "x", false)]
    {
        assert_eq!(holds(&[&page(key, wanted)], &[&page(key, made)]), is_same, "{key}: {made}");
    }
    let schema = format!(r#"{{"properties": {{"note": {{"enum": ["{wanted}", "other"]}}}}}}"#);
    let subject = with_tools(&[("page", &schema)], &[&page("note", "other")]);
    assert_eq!(same_changes(&subject, Some(&calling(&[&page("note", wanted)]))).value, Some(0.0));
}
