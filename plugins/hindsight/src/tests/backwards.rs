use super::*;

fn made(source: MinedEpisode) -> Option<Task> {
    tasks(source).into_iter().find(|task| task.opening.is_some())
}

fn moving(edits: &[(usize, &str)]) -> Option<Task> {
    made(found(&edited(&MOVE, edits), vec![]))
}

fn calls(task: &Task) -> Vec<&str> {
    task.reference.iter().flat_map(|reply| &reply.tool_calls).map(|call| &*call.name).collect()
}

#[test]
fn the_user_states_what_they_chose_and_the_agent_must_find_the_rest() {
    let task = moving(&[]).unwrap();
    let (stay, room) = (last_argument(&task, "stay_id"), last_argument(&task, "room_id"));
    let wish = format!("and nothing else:\n- move stay, with nights: 2; room id: {room}");
    assert!(request(&task).starts_with("It is noisy here") && request(&task).ends_with(&wish));
    assert_eq!(task.reference[0].text, "What is the guest id?");
    assert_eq!(calls(&task), ["get_stay", "move_stay"]);
    assert_eq!((&*task.criteria, &*task.slice), (&[Criterion::SameChangesAsReference][..], "move_stay"));

    let [guest] = &task.user.as_ref().unwrap().facts[..] else { panic!() };
    let record = format!(r#"{{"guest_id": "{}", "stay_id": "{stay}", "rate": 7781.5}}"#, guest.value);
    assert_eq!(task.planted[1].text, record);
    assert!(task.planted[3].text.contains(&room));
}

#[test]
fn the_opening_keeps_the_users_grounds_but_not_their_answers() {
    let answer = "user: Sure! My guest id is ada_7781. The lift rattles all night.";
    let task = moving(&[(2, answer), (8, "user: Yes, that will do.")]).unwrap();
    assert!(request(&task).starts_with("It is noisy here\n\nThe lift rattles all night.\n\nIn the end"));
}

#[test]
fn no_real_identifier_is_left_and_a_second_run_gives_the_same() {
    let task = moving(&[]).unwrap();
    for old in ["ada_7781", "K4X9QT", "R310"] {
        assert!(!format!("{task:?}").contains(old), "{old}");
    }
    assert_eq!(moving(&[]), Some(task));
}

#[test]
fn an_identifier_that_the_request_gives_in_part_keeps_its_name() {
    let task = moving(&[(0, "user: The stay that ends in x9qt is noisy")]).unwrap();
    assert_eq!(last_argument(&task, "stay_id"), "K4X9QT");
}

#[test]
fn a_record_that_was_picked_from_several_is_named() {
    let task = moving(&[(4, r#"tool: {"stays": [{"stay_id": "B2B2B2"}, {"stay_id": "K4X9QT"}]}"#)]).unwrap();
    assert!(request(&task).contains(&last_argument(&task, "stay_id")));
}

#[test]
fn a_change_needs_a_yes_a_request_by_name_or_a_label() {
    assert!(moving(&[(8, "user: Move me there")]).is_some());
    for doubt in ["user: Is it quiet?", "user: Yes, if it is quiet", "user: Don't move me"] {
        assert_eq!(moving(&[(8, doubt)]), None, "{doubt}");
    }
    let unasked = found(&edited(&MOVE, &[(8, "user: Is it quiet?")]), vec![]);
    assert!(made(MinedEpisode { failure_score: 0.0, ..unasked }).is_some());
}

#[test]
fn any_doubt_outranks_a_yes() {
    for blame in [finding(9, "corrected", 1.5), finding(11, "gave-up", 1.5), finding(9, "undone", 0.4)] {
        assert_eq!(made(found(&MOVE, vec![blame.clone()])), None, "{blame:?}");
    }
    assert!(made(found(&MOVE, vec![finding(1, "repeated", 1.25)])).is_some());
    assert_eq!(made(MinedEpisode { failure_score: 1.0, ..found(&MOVE, vec![]) }), None);
    let ban =
        Prohibition { tool: "move_stay".into(), when: Some("ada".into()), arguments: None, instead: None };
    assert_eq!(made(ruled(found(&MOVE, vec![]), Criterion::NeverCalls(ban))), None);
    assert_eq!(moving(&[(1, "say: Guests cannot be moved. Who are you?")]), None);
    assert!(moving(&[(1, "say: Noise cannot be helped. Who are you?")]).is_some());
}

#[test]
fn the_end_state_is_one_that_the_planted_world_can_reach() {
    assert_eq!(moving(&[(10, "tool: Error: taken")]), None);
    assert_eq!(moving(&[(6, "tool: []")]), None);
    let key = |id: &str| [format!(r#"call: cut_key {{"room_id": "{id}"}}"#), "tool: Cut".into()];
    for (id, wanted) in [("R310", "cut_key"), ("R999", "move_stay")] {
        let [call, result] = key(id);
        assert_eq!(calls(&moving(&[(11, &call), (12, &result)]).unwrap()).pop(), Some(wanted));
    }
}

#[test]
fn an_episode_with_no_look_up_gives_only_its_task_of_one_turn() {
    assert_eq!(only(tasks(mined(&["user: Dim 12", DIM, "tool: Done"], &[], 1))).turns, 1);
    assert_eq!(tasks(found(&["user: Dim 12", DIM, "tool: Done"], vec![])), []);
}

#[test]
fn the_operator_can_switch_them_off() {
    assert_eq!(
        crate::tasks::of(&found(&MOVE, vec![]), &[], Switches { backwards: false, ..USUAL }),
        Ok(vec![])
    );
}
