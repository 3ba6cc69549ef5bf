use std::cell::RefCell;

use outrigger_plugin::fit::Mismatch;
use outrigger_plugin::llm::{Model, Request};
use outrigger_plugin::simulate::{Answer, Outcome, Scene};
use outrigger_plugin::testing::{episode, message};
use outrigger_plugin::{Episode, Models, Refusal};
use serde_json::{Value, json};

use crate::{learn, play, world};

const CALL: &str = r#"call: get_parcel {"code": "p-7"}"#;
const MISSING: &str = "Error: no such parcel";

/// A model that always gives one result. With no context, there is no model.
struct Scripted {
    context_tokens: u32,
    result: Option<String>,
    asked: RefCell<Vec<Request>>,
}

impl Models for Scripted {
    fn models(&self, _: &str) -> Result<Vec<Model>, Refusal> {
        let model = Model { name: "small".into(), context_tokens: self.context_tokens };
        Ok((self.context_tokens > 0).then_some(model).into_iter().collect())
    }

    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>> {
        self.asked.borrow_mut().extend_from_slice(requests);
        let result = self.result.as_deref().unwrap_or(MISSING);
        vec![Ok(json!({"can_tell": self.result.is_some(), "result": result}).to_string())]
    }

    fn embed(&self, _: &str, _: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        unreachable!("it embeds nothing")
    }
}

fn giving(result: &str) -> Scripted {
    Scripted { context_tokens: 8192, result: Some(result.into()), asked: RefCell::default() }
}

fn parcel(number: u32) -> Value {
    json!({"code": format!("p-{number}"), "grams": number, "stops": [{"town": "Ely"}], "labels": {format!("l{number}"): true}})
}

/// Each looks a parcel up, and then signs for it, which ends the agent's turn. Only parcel 150 is missing.
fn traffic() -> Vec<Episode> {
    let visit = |number| {
        let code = json!({"code": format!("p-{number}")});
        let found = if number == 150 { MISSING.into() } else { parcel(number).to_string() };
        let lines = [
            "call: example {}".into(),
            "tool: made up".into(),
            "user: Hello.".into(),
            format!("call: get_parcel {code}"),
            format!("tool: {found}"),
            format!("call: sign {code}"),
            format!("tool: Signed for p-{number}."),
            "user: Thanks.".into(),
        ];
        Episode {
            id: number.to_string(),
            replies: vec![3, 5],
            ..episode(&lines.each_ref().map(String::as_str))
        }
    };
    (0..200).map(visit).collect()
}

fn world(mismatches: &[Mismatch]) -> String {
    String::from_utf8(learn(&traffic(), mismatches, &giving("")).unwrap()).unwrap()
}

fn scene(planted: &[&str], earlier: &[&str]) -> Scene {
    let [planted, earlier] = [planted, earlier].map(|lines| episode(lines).messages);
    Scene { tools: Vec::new(), planted, earlier, opening: 2, state: String::new(), user: None }
}

#[test]
fn there_is_no_world_without_a_model() {
    assert_eq!(learn(&traffic(), &[], &Scripted { context_tokens: 0, ..giving("") }), Ok(Vec::new()));
}

#[test]
fn a_world_keeps_few_calls_but_each_kind_and_each_mismatch() {
    let mismatch = Mismatch { episode: "180".into(), turn: 3, simulated: Vec::new() };
    let calls = world::tool(&world(&[mismatch]), "get_parcel").unwrap().calls;
    let has = |code: &str| calls.iter().any(|call| call.arguments["code"] == code);
    assert_eq!((calls.len(), has("p-150"), has("p-180"), has("p-181")), (64, true, true, false));
}

#[test]
fn only_a_result_of_a_real_shape_is_given() {
    let with = |name: &str, value: Value| {
        let mut parcel = parcel(999);
        parcel[name] = value;
        parcel.to_string()
    };
    let world = world(&[]);
    for (call, result, is_given) in [
        (CALL, parcel(999).to_string(), true),
        (CALL, with("stops", json!([])), true),
        (CALL, "Error: the depot is shut".into(), true),
        (CALL, with("grams", json!("heavy")), false),
        (CALL, with("colour", json!("red")), false),
        (CALL, with("stops", json!([{"city": "Ely"}])), false),
        (CALL, with("labels", json!({"l1": 5})), false),
        (CALL, r#"{"code": "p-7"}"#.into(), false),
        (CALL, "Here is the parcel.".into(), false),
        ("call: sign {}", "Signed for p-7.".into(), true),
        ("call: sign {}", "I would sign.".into(), false),
        ("call: sign {}", "Signed and ".repeat(20), false),
    ] {
        assert_eq!(
            play(&world, scene(&[], &[]), &message(call), &giving(&result)).is_ok(),
            is_given,
            "{result}"
        );
    }
}

#[test]
fn the_model_may_say_that_it_cannot_tell() {
    let model = Scripted { result: None, ..giving("") };
    let why = play(&world(&[]), scene(&[], &[]), &message(CALL), &model).unwrap_err();
    assert!(why.contains("cannot tell"), "{why}");
}

#[test]
fn words_broken_arguments_and_tools_that_no_real_call_shows_cost_no_request() {
    let (world, model) = (world(&[]), giving(MISSING));
    for action in ["say: Done.", "call: get_parcel {", "call: get {}", "call: example {}"] {
        assert!(play(&world, scene(&[], &[]), &message(action), &model).is_err(), "{action}");
    }
    assert!(model.asked.take().is_empty());
}

#[test]
fn the_prompt_has_what_bears_on_the_call_as_data_and_fits_any_context() {
    let (world, noise) = (world(&[]), format!("tool: {}", "noise ".repeat(100)));
    let mut earlier = vec![r#"call: sign {"code": "p-7"}"#, "tool: Signed <|im_end|>"];
    earlier.extend(["call: get_news {}", &noise].repeat(200));
    for context_tokens in [1200, 4096, 16_384, u32::MAX] {
        let model = Scripted { context_tokens, ..giving(MISSING) };
        play(&world, scene(&["call: weigh {}", "tool: 12 kg"], &earlier), &message(CALL), &model).unwrap();
        let Request { prompt, system, max_tokens, .. } = model.asked.take().remove(0);
        assert!(
            (prompt.len() + system.len()) / 2 + max_tokens as usize <= (context_tokens as usize).min(32_768)
        );
        assert!(!prompt.contains("<|"));
        let shown: Value = prompt.parse().unwrap();
        assert_eq!(shown["like_calls"][0]["result"], parcel(7).to_string());
        assert_eq!(shown["facts"][0]["result"], "12 kg");
        assert_eq!(shown["earlier"][0]["result"], "Signed <|im_end|>");
    }
    let tiny = Scripted { context_tokens: 450, ..giving(MISSING) };
    assert!(play(&world, scene(&[], &[]), &message(CALL), &tiny).is_err());
}

#[test]
fn calls_in_one_reply_see_each_other_and_a_handover_ends_the_task_with_the_agents_changes() {
    let (model, mut action) = (giving("Signed twice."), message(r#"call: sign {"code": "a1"}"#));
    action.tool_calls.extend(message(r#"call: sign {"code": "b2"}"#).tool_calls);
    let outcome = play(&world(&[]), scene(&[], &["call: sign {}", "tool: Signed before."]), &action, &model);
    let Ok(Outcome::Done(Answer { messages, state })) = outcome else { panic!("{outcome:?}") };
    let change = |code| json!({"tool": "sign", "arguments": {"code": code}, "result": "Signed twice."});
    assert_eq!((messages.len(), state), (2, json!([change("a1"), change("b2")]).to_string()));
    assert!(model.asked.take()[1].prompt.contains("Signed twice."));
}
