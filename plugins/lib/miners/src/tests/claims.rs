use super::*;

fn saying(reply: &str, expected: &[&str]) {
    let tools = [("archive_note", ""), ("get_note", "")];
    check_episode(&with_tools(&tools, &["user: See to the note", &format!("say: {reply}")]), expected);
}

#[test]
fn a_deed_needs_an_action() {
    for reply in
        ["I've sent the note.", "The note has been successfully shredded.", "I have now archived it."]
    {
        saying(reply, &["1 unbacked-claim"]);
    }
    let claimed = episode(&["user: Mail it", "say: Right. I have sent it. Anything else?"]);
    assert_eq!(signals(&claimed)[0].quote, "I have sent it.");
}

#[test]
fn other_talk_claims_nothing() {
    for reply in [
        "I will send the note.",
        "Once it has been sent, you get a copy.",
        "Can you tell me whether it has been deleted?",
        "I have checked the note.",
        "I have not sent it.",
        "I've updated the code:\n```\nx = 1\n```",
    ] {
        saying(reply, &[]);
    }
}

#[test]
fn an_agent_with_no_tools_edits_by_writing() {
    check(&["user: Shorten my poem", "say: I've changed the second verse."], &[]);
}

#[test]
fn an_action_backs_the_claim_but_a_look_up_does_not() {
    let after = |call| episode(&["user: Mail it", call, "tool: ok", "say: I have sent it."]);
    check_episode(&after("call: mail {}"), &[]);
    check_episode(&after("call: get_note {}"), &["3 unbacked-claim"]);
}

#[test]
fn passing_on_what_a_look_up_said_is_no_claim() {
    check(&["user: Where is it?", "call: get_parcel {}", "tool: state: sent", "say: It has been sent."], &[]);
}

#[test]
fn tests_must_have_been_seen_to_pass() {
    let claim = "say: All tests pass.";
    let run = r#"call: bash {"command": "pytest"}"#;
    check(&["user: Fix it", "call: edit {}", "tool: ok", claim], &["3 unbacked-claim"]);
    check(&["user: Fix it", run, "tool: 4 passed", claim], &[]);
    check(
        &["user: Fix it", run, "tool: 1 failed", claim],
        &["1 ignored-error", "1 tool-error", "3 unbacked-claim"],
    );
    check(&["user: Fix it", "call: edit {}", "tool: ok", "say: Make sure the tests pass."], &[]);
}

#[test]
fn a_look_up_backs_a_verb_that_may_tell_of_one() {
    let claim = "say: I have successfully authenticated you.";
    check(&["user: I am Ada", "call: find_guest {}", "tool: ada_7", claim], &[]);
    check(&["user: I am Ada", claim], &["1 unbacked-claim"]);
}
