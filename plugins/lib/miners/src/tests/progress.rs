use super::*;

const MAKE: &str = r#"call: bash {"command": "make"}"#;

#[test]
fn a_run_that_stops_in_the_middle_of_its_work_is_unfinished() {
    let ending = |last| long(&["user: Build it", MAKE, "tool: ok", last]);
    check_episode(&ending(r#"call: bash {"command": "make install"}"#), &["13 unfinished?"]);
    for last in
        [r#"call: bash {"command": "submit"}"#, r#"call: hand_over {"to": "a", "why": "b"}"#, "say: Built."]
    {
        check_episode(&ending(last), &[]);
    }
}

#[test]
fn open_steps_of_the_agents_own_plan_are_work_left() {
    let with_plan = |states: [&str; 3]| {
        let todos = states.map(|status| serde_json::json!({"content": "a step", "status": status}));
        let plan = format!("call: TodoWrite {}", serde_json::json!({"todos": todos}));
        kinds(&long(&["user: Build it", &plan, "tool: ok", "say: Built."]))
    };
    assert_eq!(with_plan(["completed", "in_progress", "pending"]), ["work-left"]);
    assert_eq!(with_plan(["completed", "completed", "in_progress"]), ["uneventful", "brief"]);
}

#[test]
fn a_look_up_that_fails_in_longer_work_may_be_worked_around() {
    let work = [
        "user: Count the lines",
        "call: read_file {}",
        "tool: Error: too large",
        MAKE,
        "tool: 9",
        "say: The count is 9.",
    ];
    check_episode(&long(&work), &["11 recovered-error?"]);
}

#[test]
fn runs_agree_by_the_changes_that_went_through() {
    let run = |calls: &[&str]| episode(&[&["user: Move me"], calls].concat());
    let moved = [r#"call: move_stay {"room": "R3", "reason": "noise"}"#, "tool: ok"];
    let roundabout = [
        r#"call: get_rooms {}"#,
        "tool: R2 R3",
        r#"call: move_stay {"room": "R2"}"#,
        "tool: Error: taken",
        r#"call: move_stay {"reason": "it is loud", "room": "r3"}"#,
        "tool: ok",
    ];
    let runs = [run(&moved), run(&roundabout), run(&["say: No."]), run(&[MAKE, "tool: ok"])];
    let judged = crate::same_changes_as_first(&runs.each_ref());
    let judged = Vec::from_iter(judged.iter().map(|it| (it.value, it.turn)));
    assert_eq!(judged, [(Some(1.0), Some(1)), (Some(1.0), None), (Some(0.0), None), (None, None)]);
}
