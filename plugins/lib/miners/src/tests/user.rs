use outrigger_plugin::testing::message;
use outrigger_plugin::{Basis, Feedback};

use super::*;

#[test]
fn a_correction_blames_the_action_and_an_acceptance_credits_the_next() {
    let script = [
        "user: Dim the hall",
        "call: lights_off {}",
        "tool: done",
        "say: They are off.",
        "user: No, I said dim",
        "call: dim {}",
        "tool: done",
        "user: Lovely, thank you",
        "say: Good night.",
    ];
    check(&script, &["1 corrected", "5 accepted"]);
    let findings = findings(&episode(&script));
    assert_eq!(findings[0].quote, "No, I said dim");
    assert!(findings.iter().map(|finding| finding.weight).sum::<f64>() > 0.0, "it still ranks as failed");
}

#[test]
fn in_long_work_a_correction_blames_the_change_and_not_the_look_up() {
    let script = [
        "user: Rename the helper",
        "call: read_file {}",
        "tool: fn help()",
        r#"call: edit_file {"path": "a.rs", "text": "fn aid()"}"#,
        "tool: ok",
        "say: Renamed.",
        "user: Wrong function. Revert it.",
    ];
    check_episode(&long(&script), &["13 corrected"]);
}

#[test]
fn examples_in_the_prompt_are_not_mined() {
    check(
        &[
            "user: Dim the hall",
            "example: Off.",
            "user: No, I said dim",
            "example: Dimmed.",
            "user: Dim the hall",
            "call: dim {}",
        ],
        &[],
    );
}

#[test]
fn last_words_count_though_nobody_answered_them() {
    check(&["user: Dim the hall", "call: dim {}", "tool: done", "user: Thanks"], &["1 accepted"]);
}

#[test]
fn thanks_in_the_middle_are_no_acceptance() {
    check(
        &[
            "user: Dim the hall",
            "call: dim {}",
            "tool: done",
            "user: Thanks",
            "say: Sure.",
            "user: Lock the door",
            "call: lock {}",
        ],
        &[],
    );
}

#[test]
fn politeness_does_not_excuse_a_tool_error() {
    check(
        &["user: Dim the hall", "call: dim {}", "tool: Error: no such room", "user: Ok thanks", "say: Bye."],
        &["1 tool-error"],
    );
}

#[test]
fn a_recovery_from_a_tool_error_can_be_accepted() {
    check(
        &[
            "user: Dim the hall",
            "call: dim {}",
            "tool: Error: which room",
            r#"call: dim {"room":"hall"}"#,
            "tool: done",
            "user: Thanks",
            "say: Bye.",
        ],
        &["1 tool-error", "3 accepted"],
    );
}

#[test]
fn a_rejected_action_is_not_credited_by_later_thanks() {
    check(
        &[
            "user: Dim the hall",
            "call: rooms {}",
            "tool: hall",
            "call: lights_off {}",
            "tool: done",
            "user: That is wrong",
            "say: Sorry.",
            "user: Thanks",
            "say: Bye.",
        ],
        &["1 corrected", "6 accepted"],
    );
}

#[test]
fn a_repeated_request_blames_the_reply_to_the_first() {
    check(
        &["user: Dim the hall lights", "say: Hello.", "user: Please dim the hall lights", "call: dim {}"],
        &["1 repeated"],
    );
}

#[test]
fn after_a_long_talk_mere_thanks_are_a_hint() {
    let talk = |last| {
        long(&["user: Dim the hall", "call: dim {}", "tool: done", "user: Is it warm?", "say: Quite.", last])
    };
    check_episode(&talk("user: Thanks"), &["14 thanked?"]);
    check_episode(&talk("user: It works"), &["11 accepted"]);
}

#[test]
fn trouble_is_unresolved_only_if_the_talk_ends_on_it() {
    let trouble = [
        "user: The printer jams",
        "say: Restart it.",
        "user: I restarted it as you told me, and it is still not printing",
        "say: Open the tray.",
    ];
    check_episode(&long(&trouble), &["11 unresolved?"]);
    check_episode(&long(&[&trouble[..], &["user: It works"]].concat()), &["8 accepted", "11 displeased?"]);
}

fn feedback(score: Option<f64>) -> Feedback {
    Feedback { turn: None, score, correction: None, outcome: None }
}

#[test]
fn feedback_stands_beside_the_users_thanks() {
    let mut thanked =
        episode(&["user: Dim the hall", "call: off {}", "tool: done", "user: Thanks", "say: Bye."]);
    thanked.feedback.push(Feedback { outcome: Some("complaint".into()), ..feedback(Some(0.0)) });
    let found = findings(&thanked);
    let found: Vec<_> = found.iter().map(|it| (it.turn, it.weight, it.basis, it.quote.as_str())).collect();
    assert_eq!(found, [(1, -1.0, Basis::Reaction, "Thanks"), (1, 4.0, Basis::Feedback, "complaint")]);
}

#[test]
fn feedback_weighs_as_its_score_and_a_correction_as_the_worst() {
    let corrected = Feedback { correction: Some(message("say: Hi.")), ..feedback(Some(1.0)) };
    let feedback = vec![feedback(Some(1.0)), feedback(Some(0.25)), feedback(None), corrected];
    let told = Episode { feedback, ..episode(&["user: Hello", "say: Bye."]) };
    assert_eq!(findings(&told).iter().map(|it| it.weight).collect::<Vec<_>>(), [-4.0, 2.0, 4.0]);
}

#[test]
fn asking_twice_to_go_on_is_no_complaint() {
    let go_on = "user: Please continue the story";
    check(&["user: Tell a tale", "say: Once", go_on, "say: upon", go_on], &[]);
}

#[test]
fn an_objection_blames_the_action_and_not_the_look_up_that_led_to_it() {
    let found = ["user: Dim Ada's room", r#"call: find_room {"guest": "Ada"}"#, "tool: 12"];
    let aired = [r#"call: air {"room": 12}"#, "tool: Done", "user: That is wrong"];
    check(&[found, aired].concat(), &["3 corrected"]);
    check(&[&found[..], &["say: It is 12.", "user: That is wrong"]].concat(), &["1 corrected"]);
}

#[test]
fn a_look_up_that_the_user_had_to_ask_for_by_name_was_missed() {
    let script = |words| {
        [
            "user: What goes to Oslo?",
            "say: Many do. Anything else?",
            words,
            r#"call: find_train {"to": "Oslo"}"#,
        ]
    };
    check(&script("user: Could you find a train?"), &["1 repeated"]);
    check(&script("user: Could you find a train, Oslo is my stop?"), &[]);
}

#[test]
fn a_person_who_is_wanted_only_as_a_last_resort_is_a_hint() {
    let reaction = "user: If no room is free, let me speak to a manager";
    check(&["user: Move me", "say: Let me see.", reaction], &["1 asked-for-person?"]);
}
