use super::*;

const NOTE: &str = "<system-reminder>If you made a mistake, say so. That is wrong.</system-reminder>";

fn run(command: &str) -> String {
    format!("say: Next step.\n```bash\n{command}\n```")
}

#[test]
fn a_clients_note_is_no_reaction_and_hides_none() {
    let after = |words: &str| episode(&["user: Which port?", "say: 8080.", &format!("user: {words}")]);
    check_episode(&after(NOTE), &[]);
    check_episode(&after(&format!("{NOTE}And in production?")), &[]);
    let long_note = NOTE.replace("say so. ", &"say so. ".repeat(1000));
    check_episode(&after(&format!("{long_note}That is incorrect.")), &["1 corrected"]);
}

#[test]
fn a_clients_note_does_not_end_a_loop() {
    let note = format!("user: {NOTE}");
    let step = ["call: dim {}", "tool: ok", &note];
    check(&[&["user: Dim it"][..], &step, &step, &step].concat(), &["4 loop"]);
}

#[test]
fn a_command_in_text_is_a_call_and_its_output_no_reaction() {
    let output = |code| format!("user: <returncode>{code}</returncode>\n<output>\nThat is wrong\n</output>");
    check(&["user: Rename it", &run("touch a"), &output(0), &run("touch b"), &output(0)], &[]);
    check(&["user: Rename it", &run("make"), &output(2)], &["1 tool-error"]);
}

#[test]
fn outputs_are_known_by_the_frame_that_they_share() {
    for output in ["user: Observation: that is wrong", "user: that is wrong\nbash-$"] {
        let step = [&run("make"), output];
        let script = [&["user: Write commands in ``` blocks."][..], &step, &step, &step].concat();
        check(&script, &["3 loop"]);
    }
}

#[test]
fn a_person_who_was_given_a_command_is_still_heard() {
    for words in ["That is incorrect.", "<b>You</b> got it wrong.", "Error: you got it wrong"] {
        let words = format!("user: {words}");
        let found = signals(&episode(&["user: How do I build it?", &run("make"), &words]));
        assert!(found.iter().all(|it| it.basis == outrigger_plugin::Basis::Reaction), "{words}: {found:?}");
    }
    for words in ["user: That is incorrect.", "user: <user_query>That is incorrect.</user_query>"] {
        check(&["user: How do I build it?", &run("make"), words], &["1 corrected"]);
    }
}

#[test]
fn a_command_in_tags_or_on_an_action_line_is_a_call_too() {
    for (command, output, name) in [
        ("Let me see.\n<search>tides</search>", "<information>Wrong, says one.</information>", "search"),
        (
            r#"<tool_call>{"name": "find", "arguments": {"q": 1}}</tool_call>"#,
            "<tool_response>No</tool_response>",
            "find",
        ),
        ("Thought 1: Hm.\nAction 1: Search[tides]", "Observation 1: No, not found", "Search"),
        ("Action: lookup\nAction Input: tides", "Observation: wrong", "lookup"),
    ] {
        let episode =
            episode(&["user: When is high tide?", &format!("say: {command}"), &format!("user: {output}")]);
        assert_eq!(episode_reader::with_commands_as_calls(&episode).messages[1].tool_calls[0].name, name);
        assert!(!kinds(&episode).contains(&"corrected".into()), "{command}");
    }
}
