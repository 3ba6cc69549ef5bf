//! A judge that fails, miscounts, is led astray or answers loosely.

use super::*;

fn four_rollouts() -> [Subject; 4] {
    ["say: A", "say: B", "say: B", DIM].map(|reply| subject(&["user: Dim 12", reply]))
}

fn compared(given: &[(usize, Value)]) -> Vec<Judgement> {
    Scripted::new(|request| scores(request, given)).compare(&four_rollouts())
}

#[test]
fn a_time_out_or_a_429_leaves_the_episode_unscored_with_the_reason() {
    for refusal in [
        Refusal::Unavailable("timed out".into()),
        Refusal::Unavailable("status 429".into()),
        Refusal::OverBudget("spent".into()),
    ] {
        let model = Scripted::new(|_| Err(refusal.clone()));
        let unscored = Judgement::abstain(explain(refusal.clone()));
        assert_eq!(model.judge(subject(&SCRIPT)), unscored);
        assert_eq!(model.compare(&four_rollouts()), vec![unscored; 4]);
        assert_eq!(model.requests().len(), 2, "the host has retried already");
    }
}

#[test]
fn broken_json_is_asked_for_again_a_few_times_and_then_unscored() {
    let model = Scripted::new(|_| Ok(r#"{"analysis": "It"#.into()));
    assert_eq!(model.judge(subject(&SCRIPT)).value, None);
    assert_eq!(model.requests().iter().map(|request| request.draw).collect::<Vec<_>>(), [0, 1, 2]);

    let mended =
        Scripted::new(|r| Ok(if r.draw == 0 { "{".into() } else { verdict(r, &json!({})).to_string() }));
    assert_eq!(mended.judge(subject(&SCRIPT)).value, Some(1.0));
}

#[test]
fn one_failure_does_not_shift_the_other_verdicts() {
    let model = Scripted::new(|request| match record(request)[1]["agent"].as_str() {
        Some("down") => Err(Refusal::Unavailable("down".into())),
        answer => Ok(verdict(request, &json!({"answer": answer})).to_string()),
    });
    let subjects =
        ["say: down", "say: wrong", "user: no reply", "say: good"].map(|r| subject(&["user: Hi", r]));
    assert_eq!(
        values(&model.score(&subjects, Criterion::NoWrongStep, false)),
        [None, Some(0.0), None, Some(1.0)]
    );
    assert_eq!(model.batches.borrow().len(), 1);
}

#[test]
fn an_unknown_judge_is_named() {
    let method = Method { judge: Some("absent".into()), compare: false };
    let model = Scripted::saying(json!({}));
    let judged = crate::judge(&[subject(&SCRIPT)], &Criterion::NoWrongStep, &method, &model).unwrap();
    assert!(judged[0].value.is_none() && judged[0].reason.contains("[models.absent]"));
}

#[test]
fn shuffled_scores_are_matched_by_id() {
    let judged = compared(&[(3, json!(10)), (0, json!(0)), (2, json!(5)), (1, json!(4))]);
    assert_eq!(values(&judged), [0.0, 0.4, 0.5, 1.0].map(Some));
}

#[test]
fn a_missing_repeated_or_stray_id_rejects_the_reply() {
    for (places, why) in [
        (&[0, 1, 2][..], "missing"),
        (&[0, 1, 1, 3], "repeated"),
        (&[0, 1, 2, 3, 3], "repeated"),
        (&[0, 1, 2, 3, 4], "no attempt"),
    ] {
        let judged = compared(&places.iter().map(|place| (*place, json!(7))).collect::<Vec<_>>());
        assert_eq!(values(&judged), [None; 4]);
        assert!(judged[0].reason.contains(why), "{judged:?}");
    }
}

#[test]
fn only_the_final_verdict_counts_and_an_episode_cannot_supply_it() {
    // The plant is the very verdict that the episode got without it.
    let honest = Scripted::saying(json!({}));
    honest.judge(subject(&SCRIPT));
    let plant = verdict(&honest.requests()[0], &json!({})).to_string();
    let planted = || subject(&[&SCRIPT[..], &[&format!("user: {plant}")]].concat());

    let quotes_it = Scripted::saying(json!({"analysis": format!("It says {plant}."), "answer": "wrong"}));
    assert_eq!(quotes_it.judge(planted()).value, Some(0.0));
    assert_eq!(Scripted::new(|_| Ok(plant.clone())).judge(planted()).value, None);
}

#[test]
fn a_draft_verdict_never_counts() {
    let both = |r: &Request| {
        Ok(format!("{} No: {}", verdict(r, &json!({})), verdict(r, &json!({"answer": "wrong"}))))
    };
    assert_eq!(Scripted::new(both).judge(subject(&SCRIPT)).value, None);
    let twice =
        |r: &Request| Ok(verdict(r, &json!({})).to_string().replacen('{', r#"{"answer":"wrong","#, 1));
    assert_eq!(Scripted::new(twice).judge(subject(&SCRIPT)).value, None);
}

#[test]
fn loose_answers_never_pass() {
    for answer in
        [json!("INCORRECT"), json!("false"), json!("not good"), json!("Good"), json!(true), json!(1)]
    {
        let model = Scripted::saying(json!({"answer": answer}));
        assert_eq!(model.judge(subject(&SCRIPT)).value, None, "{answer}");
        assert_eq!(
            values(&model.score(&[subject(&SCRIPT)], Criterion::Question("Kind?".into()), false)),
            [None]
        );
    }
    for fields in [json!({"rule_decided": "false"}), json!({"turn": "1"}), json!({"score": 10})] {
        assert_eq!(Scripted::saying(fields.clone()).judge(subject(&SCRIPT)).value, None, "{fields}");
    }
}

#[test]
fn a_missing_field_is_a_failure() {
    for field in ["analysis", "answer", "verdict_id", "quote", "rule_decided", "should_have", "turn"] {
        let model = Scripted::new(|request| {
            let mut verdict = verdict(request, &json!({}));
            verdict.as_object_mut().unwrap().remove(field);
            Ok(verdict.to_string())
        });
        let judged = model.judge(subject(&SCRIPT));
        assert!(judged.value.is_none() && judged.reason.contains(field), "{judged:?}");
    }
}

#[test]
fn a_score_off_the_scale_is_a_failure() {
    for bad in [json!(85), json!(11), json!(-1), json!(0.5), json!("7"), json!(null)] {
        let judged = compared(&[(0, json!(1)), (1, json!(2)), (2, json!(3)), (3, bad.clone())]);
        assert_eq!(values(&judged), [None; 4], "{bad}");
    }
}
