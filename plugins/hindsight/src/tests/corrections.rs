//! From a conversation to its task and its failure mode, with the findings that `signals` gives.

use serde_json::{Value, json};

use super::*;
use crate::lesson::Lesson;

const PAYSLIP: &str = "user: My payslip lacks overtime, can you look into it?";
const TO_IT: &str = r#"call: ticket {"team": "it", "summary": "Payslip"}"#;
const TO_HR: &str = r#"call: ticket {"team": "hr", "summary": "Payslip"}"#;
const TO_SITE: &str = r#"call: ticket {"team": "site", "summary": "Payslip"}"#;
const OK: &str = "tool: ok";

fn chat(script: &[&str]) -> MinedEpisode {
    let ticket = json!({"required": ["team", "summary"], "properties": {"team": {"enum": ["it", "hr", "site"]}, "summary": {}}});
    let book = json!({"required": ["city", "time"]});
    let tool = |(name, schema): (&str, Value)| Tool {
        name: name.into(),
        description: String::new(),
        parameters: schema.to_string(),
    };
    let tools = [("ticket", ticket), ("book", book), ("deny", json!({}))].map(tool).into();
    let episode = Episode { tools, ..episode(script) };
    MinedEpisode { findings: miners::findings(&episode), episode, failure_score: 0.6 }
}

/// Each task's turn, and the arguments of its reference.
fn taught(script: &[&str]) -> Vec<(u32, Value)> {
    let arguments = |task: &Task| task.reference[0].tool_calls[0].parsed_arguments().unwrap().into();
    tasks(chat(script)).iter().map(|task| (task.turn.unwrap(), arguments(task))).collect()
}

fn mode(script: &[&str]) -> String {
    Lesson::all(&chat(script), Unmet::default())[0].failure_mode()
}

fn hr_at_first() -> [(u32, Value); 1] {
    [(1, json!({"team": "hr", "summary": "Payslip"}))]
}

fn booking(city: &str, time: &str) -> String {
    format!("call: book {}", json!({"city": city, "time": time}))
}

#[test]
fn a_task_opens_before_a_wrong_choice_with_or_without_thanks() {
    let script = [PAYSLIP, TO_IT, OK, "user: Eso es para hr", TO_HR, OK, "user: Thanks"];
    for length in [4, 6, 7] {
        assert_eq!(taught(&script[..length]), hr_at_first(), "{length}");
        assert_eq!(mode(&script[..length]), "`team` is `it` when it should be `hr`, in ticket");
    }
}

#[test]
fn the_reward_checks_what_was_wanted_and_lets_free_text_vary() {
    let task = only(tasks(chat(&[PAYSLIP, TO_IT, OK, "user: No, hr", TO_HR, OK, "user: Thanks"])));
    let fits = Criterion::FreeOf("schema-violation".into());
    let calls = Criterion::CallsTool("ticket".into());
    assert_eq!(task.criteria, [calls, argument("ticket", "team"), Criterion::NoExtraCalls, fits]);
}

#[test]
fn what_the_user_named_outranks_later_guesses_and_thanks_for_them() {
    let script = [PAYSLIP, TO_IT, OK, "user: No, hr", TO_IT, OK, "user: ??", TO_SITE, OK, "user: Thanks"];
    assert_eq!(taught(&script), hr_at_first());
    assert_eq!(taught(&script[..9]), hr_at_first());
}

#[test]
fn a_guess_or_a_value_that_was_then_rejected_teaches_nothing() {
    assert_eq!(taught(&[PAYSLIP, TO_IT, OK, "user: No", TO_HR, OK]), []);
    assert_eq!(taught(&[PAYSLIP, TO_IT, OK, "user: No, hr", TO_HR, OK, "user: No"]), []);
}

#[test]
fn a_value_that_follows_from_the_request_is_taught_and_a_change_of_mind_is_not() {
    let (request, wrong) = ("user: A table in Oslo at 2pm", booking("Oslo", "02:00"));
    let script = [request, &wrong, OK, "user: No, 14:00", &booking("Oslo", "14:00"), OK];
    assert_eq!(taught(&script), [(1, json!({"city": "Oslo", "time": "14:00"}))]);
    assert_eq!(mode(&script), "`time` is wrong, in book");

    let later = [request, script[4], OK, "user: No, 16:00", &booking("Oslo", "16:00"), OK, "user: Thanks"];
    assert_eq!(taught(&later), []);
    assert_eq!(taught(&["user: Tell HR about my pay", TO_HR, OK, "user: No, site", TO_SITE, OK]), []);
}

#[test]
fn a_mended_error_is_taught_unless_only_the_error_had_the_value() {
    let (request, wrong) = ("user: A table in Oslo at 2pm", booking("Oslo", "2pm"));
    let script = [request, &wrong, "tool: Error: time must be HH:MM", &booking("Oslo", "14:00"), OK];
    assert_eq!(taught(&script), [(1, json!({"city": "Oslo", "time": "14:00"}))]);
    assert_eq!(
        taught(&[request, script[3], "tool: Error: full until 17:30", &booking("Oslo", "17:30"), OK]),
        []
    );
}

#[test]
fn a_name_in_its_full_form_follows_from_the_request_and_another_name_does_not() {
    let (request, copied) = ("user: A table in Philly at 14:00", booking("Philly", "14:00"));
    let count = |city| {
        taught(&[request, &copied, OK, &format!("user: No, {city}"), &booking(city, "14:00"), OK]).len()
    };
    assert_eq!([count("Philadelphia"), count("Phoenix")], [1, 0]);
}

#[test]
fn a_call_with_another_value_in_doubt_is_not_imitated() {
    let script = ["user: A table in Oslo at 2pm", &booking("Bergen", "02:00"), OK, "user: No, 14:00"];
    assert_eq!(taught(&script), []);
}

#[test]
fn each_request_of_an_episode_has_its_lesson() {
    let table = booking("Oslo", "14:00");
    let script = [
        PAYSLIP,
        TO_IT,
        OK,
        "user: No, hr",
        TO_HR,
        OK,
        "user: A table in Oslo at 2pm",
        &table,
        OK,
        "user: Thanks",
    ];
    assert_eq!(taught(&script).iter().map(|(turn, _)| *turn).collect::<Vec<_>>(), [1, 7]);
}

#[test]
fn a_request_that_the_agent_declined_is_taught_only_if_a_rule_says_when_to_decline() {
    let denial = r#"call: deny {"city": "Oslo", "time": "14:00"}"#;
    let mut source = chat(&["user: A table in Oslo at 2pm", denial, OK, "user: No, book it"]);
    source.episode.tools[1].parameters = json!({"properties": {"city": {}, "time": {}}}).to_string();
    assert_eq!(tasks(source.clone()), []);
    let rule = Prohibition {
        tool: "book".into(),
        when: Some("banned".into()),
        arguments: None,
        instead: Some("deny".into()),
    };
    assert_eq!(only(tasks(ruled(source, Criterion::NeverCalls(rule)))).slice, "book");
}

#[test]
fn a_time_in_the_users_own_words_is_put_in_its_place_and_form() {
    let script = ["user: A table in Oslo at 2pm", &booking("Oslo", "02:00"), OK, "user: No, I said 2pm."];
    assert_eq!(taught(&script), [(1, json!({"city": "Oslo", "time": "14:00"}))]);
    let script =
        ["user: A table in Oslo on Friday at 2pm", &booking("Oslo", "14:00"), OK, "user: No, Friday."];
    assert_eq!(taught(&script), []);
}

#[test]
fn a_second_best_is_not_what_the_first_call_should_have_been() {
    let (request, right) = ("user: A table in Oslo for 4 at 7pm", booking("Oslo", "19:00"));
    for time in ["19:30", "16:00"] {
        assert_eq!(
            taught(&[request, &right, "tool: Error: no table at that time", &booking("Oslo", time), OK]),
            []
        );
    }
    assert_eq!(taught(&[request, &right, OK, "user: No, move it to 4pm", &booking("Oslo", "16:00"), OK]), []);
}

#[test]
fn wording_is_free_under_any_key() {
    for text in ["Bonus not paid", "Überstunden fehlen", "工资单上缺少加班费请核实"] {
        let call = |team| format!("call: ticket {}", json!({"team": team, "summary": "x", "anliegen": text}));
        let task = only(tasks(chat(&[PAYSLIP, &call("it"), OK, "user: No, hr", &call("hr"), OK])));
        assert!(task.criteria.contains(&argument("ticket", "team")), "{text}");
        assert!(!task.criteria.contains(&argument("ticket", "anliegen")), "{text}");
    }
}
