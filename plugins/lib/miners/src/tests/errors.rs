use super::*;

fn result_of(tool: &str, result: &str) -> Episode {
    episode(&["user: Go", &format!("call: {tool}"), &format!("tool: {result}")])
}

#[test]
fn errors_are_recognised() {
    for result in [
        "Error: no such room",
        "[ERROR] busy",
        "KeyError: 'hall'",
        r#"{"error":{"code":7}}"#,
        r#"{"ok":false}"#,
        r#"{"\u540d":1,"error":"x"}"#,
        r#"{"status":"failed","reason":"busy"}"#,
        r#""Failed to connect""#,
        "HTTP/1.1 502 Bad Gateway",
        "The request timed out.",
        "错误：找不到房间",
        "Fehler: kein Raum",
    ] {
        check_episode(&result_of("get_room {}", result), &["1 tool-error"]);
    }
}

#[test]
fn results_that_mention_errors_are_not() {
    for result in [
        "",
        "Errors: 0",
        "Found 0 errors",
        "Invalidated the cache",
        "404 rooms",
        "Title: Lost and not found",
        r#"{"error":null,"errors":[]}"#,
        r#"{"job":4,"status":"failed"}"#,
        r#"[{"error":"an old one"}]"#,
        "ERROR 09:00 the disk is full\nINFO 09:01 cleaned up",
        "log of Monday\nValueError: too hot",
    ] {
        check_episode(&result_of("get_room {}", result), &[]);
    }
}

#[test]
fn the_protocols_mark_needs_no_words() {
    let mut marked = result_of("dim {}", "хонх байхгүй");
    marked.messages[2].is_error = true;
    check_episode(&marked, &["1 tool-error"]);
    assert_eq!(signals(&marked)[0].quote, "хонх байхгүй");
}

#[test]
fn a_search_with_no_match_has_not_failed() {
    let shell = |command: &str| format!("bash {}", serde_json::json!({"command": command}));
    for command in [
        "grep -rn old src",
        r#"ls 2>&1 | grep -E "a|b""#,
        "make; cd src && /usr/bin/diff a b",
        "git grep old",
    ] {
        for result in
            ["(no output)\nProcess exited with code 1", r#"{"stdout": "", "exit_code": 1}"#, "Exit code 1"]
        {
            let mut episode = result_of(&shell(command), result);
            episode.messages[2].is_error = true;
            check_episode(&episode, &[]);
        }
    }
    for (command, result) in [
        ("grep -rn old src", "Process exited with code 2\ngrep: src: Permission denied"),
        ("cd src && grep old a", "Exit code 1\ncd: src: No such file or directory"),
        ("pytest | grep old", "Exit code 1\n2 failed, 7 passed"),
        ("make 'a|grep b'", "Exit code 1"),
        ("make && test -f out", "Exit code 1"),
    ] {
        check_episode(&result_of(&shell(command), result), &["1 tool-error"]);
    }
    check_episode(&result_of(&shell("grep exit log"), "a.py:7: returncode = 2"), &[]);
    check_episode(&result_of(r#"bash {"command": ["npm", "test"]}"#, "Exit code 1"), &["1 tool-error"]);
}

#[test]
fn programs_and_browsers_fail_in_their_own_ways() {
    let shell = r#"bash {"command": "make check"}"#;
    for (tool, result) in [
        (shell, "building\nProcess exited with code 2"),
        (shell, "collected 9 items\n2 failed, 7 passed in 0.3s"),
        (shell, "starting\nthread 'main' panicked at a.rs:3"),
        (shell, r#"{"stdout": "", "exit_code": 1}"#),
        ("click {}", "TimeoutError: waiting for the button"),
        ("open_page {}", "loading\npage.goto: net::ERR_NAME_NOT_RESOLVED"),
    ] {
        check_episode(&result_of(tool, result), &["1 tool-error"]);
    }
    for result in ["test result: ok. 9 passed; 0 failed", "ValueError: expected\nexit code 0"] {
        check_episode(&result_of(shell, result), &[]);
    }
    check_episode(&result_of(r#"bash {"command": "cat old.log"}"#, "Monday\n2 failed, 7 passed"), &[]);
}

#[test]
fn results_pair_with_parallel_calls_by_id() {
    let mut both = episode(&["user: Go", "call: dim {}", "tool: Error: busy", "tool: done"]);
    let second = outrigger_plugin::ToolCall { id: "b".into(), name: "lock".into(), arguments: "{}".into() };
    both.messages[1].tool_calls.push(second);
    both.messages[2].tool_call_id = Some("b".into());
    both.messages[3].tool_call_id = Some("call".into());
    let failed: Vec<_> = episode_reader::steps(&both).iter().map(|step| step.failure.is_some()).collect();
    assert_eq!(failed, [false, true]);
}

#[test]
fn in_long_work_a_recovered_error_is_a_hint() {
    let test = r#"call: bash {"command": "pytest"}"#;
    let work = |last| {
        long(&["user: Fix it", test, "tool: 1 failed, 3 passed", "call: edit {}", "tool: ok", test, last])
    };
    check_episode(&work("tool: 4 passed"), &["11 recovered-error?"]);
    check_episode(&work("tool: 2 failed, 2 passed"), &["11 tool-error", "15 tool-error"]);
}

#[test]
fn success_on_another_record_is_no_recovery() {
    let script = [
        "user: Show rooms 7 and 8",
        r#"call: get_room {"id": 7}"#,
        "tool: Error: busy",
        r#"call: get_room {"id": 8}"#,
        "tool: hall",
    ];
    check_episode(&long(&script), &["11 tool-error"]);
}

#[test]
fn an_error_is_ignored_only_if_the_reply_plainly_passes_over_it() {
    let told = |reply| episode(&["user: Dim the hall", "call: dim {}", "tool: Error: busy", reply]);
    check_episode(&told("say: Enjoy the evening."), &["1 ignored-error", "1 tool-error"]);
    check_episode(&told("say: Sorry, the lamp is busy."), &["1 tool-error"]);
    check_episode(&told("say: Leider ist die Lampe belegt."), &["1 tool-error"]);
}

#[test]
fn tests_that_fail_and_then_pass_are_no_fault_in_short_work_either() {
    let test = r#"call: bash {"command": "pytest"}"#;
    let script = [
        "user: Fix it",
        test,
        "tool: 1 failed, 3 passed",
        "call: edit {}",
        "tool: ok",
        test,
        "tool: 4 passed",
    ];
    check(&script, &["1 recovered-error?"]);
}
