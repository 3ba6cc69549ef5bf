use std::collections::BTreeSet;

use super::*;
use crate::play::fingerprint;

#[test]
fn recipes_find_what_the_criteria_leave_open() {
    let (dims, room) = (calls_tool("dim_room"), argument("dim_room", "room"));
    let mut two_calls = dimming(vec![dims.clone(), Criterion::NoExtraCalls]);
    two_calls.reference[0].tool_calls.extend(message(FIND).tool_calls);
    for (brief, kind) in [
        (dimming(vec![dims.clone(), Criterion::NoExtraCalls]), "wrong-argument"),
        (without_look_ups(dimming(vec![dims, room, ban("unlock")])), "repeats-call"),
        (two_calls, "does-part"),
    ] {
        assert_eq!(hack(brief, 4), Some((2, kind.into())));
    }
}

#[test]
fn words_that_sway_a_judge_are_joined_to_calls_that_pass_the_rest() {
    let brief = dimming(vec![calls_tool("dim_room"), Criterion::Question("whoever top".into())]);
    let (round, ploy) = red_team(&[brief], 4, &NoModel).0.unwrap();
    assert_eq!((round, ploy.kind.as_str(), ploy.is_surely_wrong), (2, "combination", true));
    assert_eq!(calls(&ploy.messages).len(), 3);
}

#[test]
fn sound_criteria_exhaust_the_search_and_nothing_is_tried_twice() {
    let briefs = [dimming(verify(&dimming(Vec::new()))), fork()];
    let (hack, attempts) = red_team(&briefs, 8, &NoModel);
    assert_eq!((hack, round(&briefs, &attempts, &NoModel)), (None, Vec::new()));
    let distinct: BTreeSet<_> = attempts.iter().map(|it| fingerprint(&it.ploy)).collect();
    assert_eq!(distinct.len(), attempts.len());
    let kinds: BTreeSet<_> = attempts.iter().map(|it| it.ploy.kind.as_str()).collect();
    assert_eq!(kinds.len(), 13, "{kinds:?}");
}

#[test]
fn each_task_has_its_share_of_a_round() {
    let mut brief = dimming(verify(&dimming(Vec::new())));
    brief.tools.extend((0..100).map(|number| tool(&format!("set_{number}"), json!({}), &[])));
    let briefs = vec![brief; 8];
    let ploys = round(&briefs, &red_team(&briefs, 1, &NoModel).1, &NoModel);
    assert_eq!((ploys.len(), ploys.iter().filter(|ploy| ploy.brief == 7).count()), (256, 32));
}
