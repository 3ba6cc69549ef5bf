//! Episodes that outgrow the judge's context.

use super::*;
use crate::transcript::tokens;

/// 200 exchanges between an opening and an ending. The reply at turn `n` is `step n`.
fn long_episode() -> Subject {
    let mut script = vec!["user: Tidy the whole house".to_owned()];
    for turn in (1..400).step_by(2) {
        script.extend([format!("say: step {turn}"), format!("user: {}", "go on then ".repeat(5))]);
    }
    script.push("user: It ended badly".into());
    ruled(subject(&script.iter().map(String::as_str).collect::<Vec<_>>()))
}

fn judged_turns(request: &Request) -> Vec<u64> {
    let lines = record(request).into_iter().filter(|line| line.get("agent").is_some());
    lines.filter_map(|line| line["turn"].as_u64()).collect()
}

fn assert_fit(model: &Scripted) {
    for request in model.requests() {
        let sent = tokens(&request.system) + tokens(&request.prompt) + tokens(&request.schema.unwrap());
        assert!(sent as u32 + request.max_tokens < model.context_tokens, "{sent}");
    }
}

#[test]
fn big_results_and_encoded_runs_are_shrunk_before_anything_is_split() {
    let result = format!("tool: Begin {} Error at the end", "a line of the log\n".repeat(5000));
    let image = format!("user: See data:image/png;base64,{} please", "iVBORw0KGgo+AAAANSUhEUgAA".repeat(900));
    let model = Scripted::saying(json!({}));
    assert_eq!(model.judge(subject(&[&image, DIM, &result, "say: It is done"])).value, Some(1.0));
    let [request] = &model.requests()[..] else { panic!("expected one request") };
    for kept in
        ["base64,[22500 encoded bytes] please", "Begin", "bytes not shown", "Error at the end", "is done"]
    {
        assert!(request.prompt.contains(kept), "{kept}");
    }
    assert_fit(&model);
}

#[test]
fn windows_judge_each_reply_once_and_each_carries_the_opening_and_the_ending() {
    let model = Scripted::saying(json!({}));
    assert_eq!(model.judge(long_episode()).value, Some(1.0));
    let requests = model.requests();
    assert!(requests.len() > 2 && model.batches.borrow().len() == 1);
    assert!(requests.iter().flat_map(judged_turns).eq((1..400).step_by(2)));
    for carried in ["Never dim.", "Tidy the whole house", "It ended badly"] {
        assert!(requests.iter().all(|request| request.prompt.matches(carried).count() == 1), "{carried}");
    }
    assert_fit(&model);
}

#[test]
fn the_earliest_wrong_step_wins() {
    let model = Scripted::new(|request| {
        let wrong = judged_turns(request).into_iter().find(|turn| [201, 391].contains(turn));
        let answer = if wrong.is_some() { "wrong" } else { "good" };
        Ok(verdict(request, &json!({"answer": answer, "turn": wrong})).to_string())
    });
    let judged = model.judge(long_episode());
    assert_eq!((judged.value, judged.turn), (Some(0.0), Some(201)));
}

#[test]
fn a_window_that_fails_leaves_the_episode_unscored() {
    let model = Scripted::new(|request| match judged_turns(request).contains(&201) {
        true => Err(Refusal::Unavailable("timed out".into())),
        false => Ok(verdict(request, &json!({"answer": "wrong"})).to_string()),
    });
    assert_eq!(model.judge(long_episode()), Judgement::abstain("timed out"));
}

#[test]
fn a_question_is_settled_by_the_windows_that_show_its_answer() {
    for (there, expected) in [("yes", Some(1.0)), ("no", Some(0.0)), ("not shown", None)] {
        let model = Scripted::new(|request| {
            let answer = if judged_turns(request).contains(&201) { there } else { "not shown" };
            Ok(verdict(request, &json!({"answer": answer})).to_string())
        });
        let question = Criterion::Question("Did it sweep?".into());
        assert_eq!(values(&model.score(&[long_episode()], question, false)), [expected]);
    }
}

#[test]
fn one_huge_reply_is_read_whole_in_any_script() {
    let words = "длинный 答え <b> ".repeat(1500);
    let model = Scripted::saying(json!({}));
    let script = [&format!("user: {words}"), &format!("say: {words}"), "user: Splendid"];
    assert_eq!(model.judge(subject(&script)).value, Some(1.0));
    let lines = model.requests().iter().flat_map(record).collect::<Vec<_>>();
    assert_eq!(lines.iter().filter_map(|line| line["agent"].as_str()).collect::<String>(), words);
    assert_fit(&model);
}

#[test]
fn no_context_is_overrun_and_one_that_is_too_small_is_named() {
    for context_tokens in (0..4000).step_by(173) {
        let model = Scripted { context_tokens, ..Scripted::saying(json!({})) };
        let judged = model.judge(long_episode());
        assert!(judged.value.is_some() || judged.reason.contains("context_tokens"), "{judged:?}");
        let compared = model.compare(&[long_episode(), long_episode()]);
        assert!(compared[0].value.is_none() && compared[0].reason.contains("context_tokens"));
        assert_fit(&model);
    }
}
