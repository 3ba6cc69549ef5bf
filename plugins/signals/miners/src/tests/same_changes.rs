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
fn look_ups_refusals_thoughts_and_order_are_free() {
    assert!(holds(&[FIND, DIM], &[r#"call: dim {"room": "12", "level": null}"#, "tool: Done"]));
    assert!(holds(&[DIM], &[FIND, "tool: 12", AIR, "tool: Error: no window", DIM, "tool: Done"]));
    assert!(holds(&[DIM], &[r#"call: calculate {"expression": "6+6"}"#, "tool: 12", DIM]));
    assert!(holds(&[DIM, AIR], &[AIR, "tool: Done", DIM, "tool: Done"]));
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
