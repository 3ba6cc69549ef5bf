use super::*;

fn pair(first: &str, second: &str, expected: &[&str]) {
    let (first, second) = (format!("call: {first}"), format!("call: {second}"));
    check(&["user: Go", &first, "tool: made N417", &second, "tool: ok"], expected);
}

#[test]
fn the_action_that_was_taken_back_is_blamed() {
    for (first, second) in [
        (r#"add_to_cart {"item": "lamp"}"#, r#"remove_from_cart {"item": "lamp"}"#),
        (r#"pinNote {"id": 3}"#, r#"unpinNote {"id": 3}"#),
        (r#"reserve {"room": "hall"}"#, r#"cancel {"id": "N417"}"#),
        (r#"switch {"lamp": 1, "on": true}"#, r#"switch {"lamp": 1, "on": false}"#),
        (r#"edit {"old": "灯", "new": "门"}"#, r#"edit {"old": "门", "new": "灯"}"#),
        (r#"edit {"path": "src/a.rs", "text": "x"}"#, r#"bash {"command": "git restore a.rs"}"#),
        (r#"paint {"cell": 3}"#, "undo {}"),
    ] {
        pair(first, second, &["1 undone"]);
    }
}

#[test]
fn other_work_undoes_nothing() {
    for (first, second) in [
        (r#"add_to_cart {"item": "lamp"}"#, r#"remove_from_cart {"item": "desk"}"#),
        (r#"ride {"from": "Lima", "to": "Cusco"}"#, r#"ride {"from": "Cusco", "to": "Lima"}"#),
        (r#"edit {"old": "a", "new": "b"}"#, r#"edit {"old": "b", "new": "c"}"#),
        (r#"update {"id": 1, "size": 2}"#, r#"update {"id": 2, "size": 3}"#),
        (r#"set {"id": 1, "field": "a", "to": 2}"#, r#"set {"id": 1, "field": "b", "to": 3}"#),
        (r#"get_room {"room": "hall"}"#, r#"cancel {"id": "N417"}"#),
    ] {
        pair(first, second, &[]);
    }
}

#[test]
fn what_may_have_been_meant_is_a_hint() {
    pair(r#"create_file {"path": "try.py"}"#, r#"delete_file {"path": "try.py"}"#, &["1 undone?"]);
    pair(r#"update {"id": 1, "size": 2}"#, r#"update {"id": 1, "size": 3}"#, &["1 undone?"]);
    check(
        &["user: Heat on", "call: enable_heat {}", "tool: ok", "user: Warm enough", "call: disable_heat {}"],
        &["1 undone?"],
    );
}
