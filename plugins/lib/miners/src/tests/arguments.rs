use super::*;

const DIM: &str = r##"{"type": "object", "required": ["room"], "$defs": {"level": {"type": "integer", "maximum": 9}},
    "properties": {"room": {"enum": ["hall", "客厅"]}, "level": {"$ref": "#/$defs/level"},
        "lamps": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}}"##;

fn calling(schema: &str, call: &str) -> Episode {
    with_tools(&[("dim", schema)], &["user: Go", &format!("call: {call}"), "tool: done"])
}

#[test]
fn a_violation_says_what_was_wanted() {
    for (arguments, advice) in [
        ("{}", "`room` must be given"),
        (r#"{"room": "attic"}"#, r#"`room` must be one of ["hall","客厅"]"#),
        (r#"{"room": "hall", "level": 10}"#, "`level` must be at most 9"),
        (r#"{"room": "hall", "level": 1.5}"#, r#"`level` must have the type "integer""#),
        (r#"{"room": "hall", "lamps": [3]}"#, r#"`lamps` must have the type "string""#),
        (r#"{"room": "hall", "speed": 1}"#, "`speed` must be left out"),
    ] {
        let episode = calling(DIM, &format!("dim {arguments}"));
        check_episode(&episode, &["1 schema-violation"]);
        assert_eq!(signals(&episode)[0].advice.as_deref(), Some(advice));
    }
}

#[test]
fn fitting_arguments_pass() {
    check_episode(&calling(DIM, r#"dim {"room": "客厅", "level": 2.0, "lamps": ["a", null]}"#), &[]);
}

#[test]
fn what_a_lenient_tool_took_is_a_hint() {
    for arguments in [r#"dim {"room": "hall", "level": "7"}"#, r#"dim {"room": "hall", "level": null}"#] {
        check_episode(&calling(DIM, arguments), &["1 schema-violation?"]);
    }
}

#[test]
fn a_schema_that_cannot_be_followed_blames_nobody() {
    let fans_out = r##"{"allOf": [{"$ref": "#"}, {"$ref": "#"}, {"$ref": "#"}]}"##;
    for schema in ["", "not JSON", "true", r#"{"$ref": "elsewhere"}"#, r#"{"type": "novel"}"#, fans_out] {
        check_episode(&calling(schema, r#"dim {"room": 1}"#), &[]);
    }
}

#[test]
fn arguments_must_parse_unless_the_tool_takes_free_text() {
    check_episode(&calling(DIM, r#"dim {"room": "ha"#), &["1 broken-arguments"]);
    check_episode(&calling("", "dim *** Begin Patch"), &[]);
}

#[test]
fn a_tool_must_have_been_offered() {
    check_episode(&calling(DIM, "darken {}"), &["1 unknown-tool"]);
}

#[test]
fn with_no_list_of_tools_the_result_tells() {
    check(
        &["user: Go", "call: darken {}", "tool: Error: unknown tool darken"],
        &["1 unknown-tool", "1 tool-error"],
    );
    check(&["user: Go", "call: darken {}", "tool: done"], &[]);
}
