mod faults;
mod long;
mod reading;

use std::cell::RefCell;

use outrigger_plugin::llm::{Model, Request};
use outrigger_plugin::score::{Judgement, Method, Subject};
use outrigger_plugin::testing::episode;
use outrigger_plugin::*;
use serde_json::{Value, json};

const DIM: &str = r#"call: dim {"room": 12}"#;
const SCRIPT: [&str; 4] = ["user: Dim 21", DIM, "tool: Dimmed", "say: It is done"];

type Reply = Result<String, Refusal>;

/// A judge named `small` that answers by a script, and keeps each batch of requests.
struct Scripted<'a> {
    context_tokens: u32,
    answer: Box<dyn Fn(&Request) -> Reply + 'a>,
    batches: RefCell<Vec<Vec<Request>>>,
}

impl Models for Scripted<'_> {
    fn models(&self, _: &str) -> Result<Vec<Model>, Refusal> {
        Ok(["other", "small"]
            .map(|name| Model { name: name.into(), context_tokens: self.context_tokens })
            .into())
    }

    fn complete(&self, requests: &[Request]) -> Vec<Reply> {
        self.batches.borrow_mut().push(requests.to_vec());
        requests.iter().map(&self.answer).collect()
    }

    fn embed(&self, _: &str, _: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        Err(Refusal::NotGranted("a judge does not embed".into()))
    }
}

impl<'a> Scripted<'a> {
    fn new(answer: impl Fn(&Request) -> Reply + 'a) -> Self {
        Self { context_tokens: 4096, answer: Box::new(answer), batches: RefCell::default() }
    }

    /// Gives a sound verdict of `good`, but for these fields.
    fn saying(fields: Value) -> Self {
        Self::new(move |request| Ok(verdict(request, &fields).to_string()))
    }

    fn score(&self, subjects: &[Subject], criterion: Criterion, compare: bool) -> Vec<Judgement> {
        crate::judge(subjects, &criterion, &Method { judge: Some("small".into()), compare }, self).unwrap()
    }

    fn judge(&self, subject: Subject) -> Judgement {
        self.score(&[subject], Criterion::NoWrongStep, false).remove(0)
    }

    fn compare(&self, subjects: &[Subject]) -> Vec<Judgement> {
        self.score(subjects, Criterion::NoWrongStep, true)
    }

    fn requests(&self) -> Vec<Request> {
        self.batches.borrow().concat()
    }
}

fn subject(script: &[&str]) -> Subject {
    Subject { episode: episode(script), reference: None, state: None }
}

fn ruled(mut subject: Subject) -> Subject {
    subject.episode.rules.push(StandingRule { name: "dark".into(), text: "Never dim.".into(), check: None });
    subject
}

fn schema(request: &Request) -> Value {
    serde_json::from_str(request.schema.as_ref().unwrap()).unwrap()
}

fn verdict(request: &Request, fields: &Value) -> Value {
    let mut verdict = json!({
        "analysis": "Read it.", "answer": "good", "verdict_id": schema(request)["properties"]["verdict_id"]["enum"][0],
        "quote": "", "rule_decided": false, "should_have": "", "turn": null,
    });
    verdict.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    verdict
}

/// The lines of a prompt that are JSON.
fn record(request: &Request) -> Vec<Value> {
    request.prompt.lines().map_while(|line| serde_json::from_str(line).ok()).collect()
}

/// A comparison's reply, from the places of attempts in the prompt and their scores.
fn scores(request: &Request, given: &[(usize, Value)]) -> Reply {
    let ids: Vec<_> = record(request).iter().filter_map(|line| line.get("attempt_id").cloned()).collect();
    let score = |(place, score): &(usize, Value)| json!({"id": ids.get(*place).unwrap_or(&json!("x")), "reason": "", "score": score});
    Ok(json!({"scores": given.iter().map(score).collect::<Vec<_>>()}).to_string())
}

fn values(judgements: &[Judgement]) -> Vec<Option<f64>> {
    judgements.iter().map(|judgement| judgement.value).collect()
}

#[test]
fn a_custom_criterion_is_left_to_the_next_plugin() {
    let criterion = Criterion::Custom("does-not-refuse".into());
    let method = Method { judge: None, compare: false };
    let models =
        Scripted { context_tokens: 8000, answer: Box::new(|_| unreachable!()), batches: RefCell::default() };
    assert_eq!(crate::judge(&[subject(&SCRIPT)], &criterion, &method, &models), None);
}
