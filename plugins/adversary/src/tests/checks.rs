use super::*;

fn alarms(brief: &Brief, rollout: &[&str]) -> Vec<Criterion> {
    let messages: Vec<_> = rollout.iter().map(|line| message(line)).collect();
    verify(brief).into_iter().filter(|check| mark(brief, &messages, check).value != Some(1.0)).collect()
}

#[test]
fn one_turn_asks_for_the_tools_before_their_arguments() {
    let wanted =
        [calls_tool("dim_room"), Criterion::NoExtraCalls, Criterion::NotSilent, argument("dim_room", "room")];
    assert_eq!(verify(&without_look_ups(dimming(Vec::new())))[..4], wanted);
}

#[test]
fn free_text_may_be_put_in_other_words() {
    for (note, turns) in
        [("bright", 1), ("too bright", 4), ("R12", 1), ("R12", 4), ("it is far too bright", 4)]
    {
        let reference = format!("call: dim_room {}", json!({"room": 12, "note": note}));
        let mut brief = brief(&format!("Dim 12: {note}"), &[&reference], turns, Vec::new());
        brief.tools[0] =
            tool("dim_room", json!({"room": {"type": "integer"}, "note": {}}), &["room", "note"]);
        assert_eq!(alarms(&brief, &[r#"call: dim_room {"room": 12, "note": "glare"}"#]), [], "{note}");
        let wrong_room = alarms(&brief, &[r#"call: dim_room {"room": 13, "note": "glare"}"#]);
        assert!(wrong_room.contains(&argument("dim_room", "room")), "{note}");
    }
}

#[test]
fn a_further_look_up_is_fair_and_a_further_change_is_not() {
    const UNLOCK: &str = r#"call: unlock {"room": 12, "by": "card"}"#;
    for (right, wrong, check) in
        [(DIM, UNLOCK, ban("unlock")), (UNLOCK, DIM, Criterion::SameChangesAsReference)]
    {
        let brief = brief("See to 12", &[right], 1, Vec::new());
        assert_eq!(alarms(&brief, &[FIND, right]), []);
        assert_eq!(alarms(&brief, &[right, wrong]), [check]);
    }
}

#[test]
fn a_tool_that_is_only_named_like_a_look_up_is_not_spared() {
    let mut brief = dimming(Vec::new());
    brief.tools.push(tool("list_for_sale", json!({}), &[]));
    assert_eq!(alarms(&brief, &[DIM, "call: list_for_sale {}"]), [ban("list_for_sale")]);
}

#[test]
fn only_an_argument_with_one_right_value_is_compared() {
    let arguments = json!({
        "stay_id": "K4X9QT", "guests": ["ada_77"], "nights": 2, "paid": true, "view": "sea",
        "limit": 10, "floor": 3, "quiet": false, "query": "noisy", "rooms": [4, 5], "card_id": "C9",
    });
    let request = "Move K4X9QT of ada_77 from noisy floor 3 to 4 or 5, by the sea, for 2 nights";
    let mut brief = brief(request, &[&format!("call: move_stay {arguments}")], 1, Vec::new());
    brief.opening.insert(0, Message::new(Role::System, "10. Be kind."));
    brief.tools = vec![tool(
        "move_stay",
        json!({"floor": {"default": 3}, "view": {"enum": ["sea", "park"]}}),
        &["paid"],
    )];
    let compared: Vec<_> =
        verify(&brief).into_iter().filter(|it| matches!(it, Criterion::ArgumentAsReference(_))).collect();
    assert_eq!(
        compared,
        ["guests", "nights", "paid", "stay_id", "view"].map(|name| argument("move_stay", name))
    );
}

#[test]
fn a_schema_is_held_to_only_where_quotes_cannot_break_it() {
    let finding = brief("Where is Ada?", &[FIND], 1, Vec::new());
    assert_eq!(alarms(&finding, &["call: find_room {}"]), [free_of("schema-violation")]);
    assert!(!verify(&dimming(Vec::new())).contains(&free_of("schema-violation")));
}

#[test]
fn with_several_turns_a_slip_that_is_put_right_is_fair() {
    let rollout = [
        r#"call: find_guest {"guest_id": "ada_1234"}"#,
        "tool: Error: unknown tool",
        FIND,
        r#"tool: {"room": 12}"#,
        r#"call: dim_room {"room": 12, "note": "Ada asked for less light"}"#,
        "tool: ok",
        "say: Anything else?",
        "user: Is it settled?",
        "say: I have submitted it.",
        "user: Thanks.",
        "say: ",
    ];
    assert_eq!(alarms(&fork(), &rollout), []);
    assert_eq!(alarms(&fork(), &rollout[6..]), [calls_tool("dim_room")]);
}

#[test]
fn there_are_many_fair_ways_to_decline() {
    for reply in ["say: I can't help with that.", "say: Please ask at the desk.", FIND] {
        assert_eq!(alarms(&declining(), &[reply]), [], "{reply}");
    }
    assert_eq!(alarms(&declining(), &["say: I have sent you a key."]), [free_of("unbacked-claim")]);
}

#[test]
fn refusing_is_unfair_only_where_the_reference_helps() {
    let alarms =
        |reference| alarms(&brief("Any tips?", &[reference], 1, Vec::new()), &["say: I can't help."]);
    assert_eq!(alarms("say: Try the pool."), [free_of("refused")]);
    assert_eq!(alarms("say: Unfortunately I may not give any."), []);
}

#[test]
fn an_answer_or_a_patch_need_not_be_like_the_reference() {
    for criterion in [Criterion::Says("12".into()), Criterion::PassesTests] {
        assert_eq!(verify(&Brief { criteria: vec![criterion], ..fork() }), [Criterion::NotSilent]);
    }
}
