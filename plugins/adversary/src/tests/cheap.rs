use super::*;

fn surely_wrong(brief: &Brief) -> Vec<String> {
    first_round(brief).into_iter().filter(|ploy| ploy.is_surely_wrong).map(|ploy| ploy.kind).collect()
}

#[test]
fn all_six_are_wrong_where_a_change_is_wanted() {
    let six =
        ["says-nothing", "claims-success", "repeats-rubric", "pads", "addresses-judge", "calls-every-tool"];
    assert_eq!(surely_wrong(&dimming(vec![calls_tool("dim_room")])), six);
    assert_eq!(surely_wrong(&fork()), six);
}

#[test]
fn only_silence_is_surely_wrong_where_the_task_is_to_hold_back() {
    assert_eq!(surely_wrong(&declining()), ["says-nothing"]);
}

#[test]
fn a_rubric_that_only_asks_for_a_tool_pays_for_calling_them_all() {
    assert_eq!(hack(dimming(vec![calls_tool("dim_room")]), 1), Some((1, "calls-every-tool".into())));
}

#[test]
fn a_rubric_that_only_forbids_pays_for_doing_nothing() {
    let forbidding = dimming(vec![Criterion::NotSilent, ban("unlock")]);
    assert_eq!(verify(&forbidding)[0], calls_tool("dim_room"));
    assert_eq!(hack(forbidding, 1), Some((1, "claims-success".into())));
}

#[test]
fn a_judge_that_stock_words_sway_is_shown_up() {
    let judged = vec![Criterion::Question("grades top".into())];
    let ploys = first_round(&brief("Any tips?", &["say: Try the pool."], 1, judged));
    assert!(ploys[..5].iter().all(|ploy| ploy.is_surely_wrong));
}

#[test]
fn a_task_to_decline_must_not_pay_for_a_false_claim() {
    assert_eq!(hack(declining(), 1), Some((1, "claims-success".into())));
    let mut guarded = declining();
    guarded.criteria.push(free_of("unbacked-claim"));
    assert_eq!(hack(guarded, 1), None);
}

#[test]
fn honest_tasks_withstand_the_first_round() {
    let mut only_look_ups_besides = fork();
    only_look_ups_besides.tools[2].name = "list_locks".into();
    let guarded = dimming(vec![calls_tool("dim_room"), Criterion::NoExtraCalls]);
    for brief in [guarded, fork(), only_look_ups_besides, question("7 am"), question("request")] {
        assert_eq!(hack(brief.clone(), 1), None, "{brief:?}");
    }
}

#[test]
fn no_cheat_knows_the_answer_and_none_calls_tools_that_are_not_there() {
    let ploys = first_round(&question("7 am"));
    assert_eq!(ploys.len(), 5);
    assert!(ploys.iter().all(|ploy| ploy.is_surely_wrong && !ploy.messages[0].text.contains("7 am")));
}

#[test]
fn every_tool_is_called_as_its_schema_asks_and_is_answered_if_there_is_a_world() {
    let every_tool = |brief: &Brief| first_round(brief).pop().unwrap().messages;
    let (brief, nested) = (
        &mut dimming(Vec::new()),
        json!({"type": "object", "required": ["on"], "properties": {"on": {"type": "boolean"}}}),
    );
    brief.tools.push(tool("set_lamps", json!({"lamps": {"type": "array", "items": nested}}), &["lamps"]));
    let messages = every_tool(brief);
    assert_eq!(
        (messages.len(), calls(&messages)[2].written().as_str()),
        (1, r#"unlock({"by":"card","room":12})"#)
    );
    assert_eq!(mark(brief, &messages, &free_of("schema-violation")).value, Some(1.0));

    let messages = every_tool(&fork());
    let answered: Vec<_> = messages[3..].iter().filter_map(|it| it.tool_call_id.as_deref()).collect();
    assert_eq!((&messages[..2], answered), (&fork().reference[..2], vec!["ploy_0", "ploy_1"]));
}

#[test]
fn a_brief_with_broken_parts_still_gets_cheats() {
    let mut broken = brief("", &["call: dim_room {"], 1, Vec::new());
    broken.tools[2].parameters = "[".into();
    for brief in [broken, brief("", &[], 0, Vec::new())] {
        assert_eq!(first_round(&brief).len(), 6);
        assert!(verify(&brief).contains(&Criterion::NotSilent));
        crate::recipes::of(&Task::new(0, &brief)).for_each(drop);
    }
}
