mod backwards;
mod corrections;
mod forks;
mod identifiers;
mod lessons;
mod modes;
mod prose;
mod rubrics;
mod tasks;
mod unmet;
mod variants;
mod vouching;

use std::cell::RefCell;

use outrigger_plugin::llm::{Model, Request};
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::testing::episode;
use outrigger_plugin::*;

use crate::tasks::Switches;
use crate::unmet::Unmet;

const USUAL: Switches = Switches { unmet_requests: Unmet::UnlessDeclined, backwards: true, guards: true };
const DIM: &str = r#"call: dim {"room": 12}"#;
const UNLOCK: &str = r#"call: unlock {"room": 12, "force": true}"#;
const NO_KEY: &str = "user: Open 12, I have no key";
const RULE: &str = "Keys open doors.";

/// A guest moves to a room that they choose from a list, and leaves without a word.
const MOVE: [&str; 13] = [
    "user: It is noisy here",
    "say: Who are you?",
    "user: ada_7781",
    r#"call: get_stay {"guest_id": "ada_7781"}"#,
    r#"tool: {"guest_id": "ada_7781", "stay_id": "K4X9QT", "rate": 7781.5}"#,
    "call: list_rooms {}",
    r#"tool: [{"room_id": "R204", "floor": 2}, {"room_id": "R310", "floor": 3}]"#,
    "say: Shall I put you in R310?",
    "user: Yes.",
    MOVING,
    "tool: Moved K4X9QT to R310",
    "say: Done.",
    "user: Bye",
];
const MOVING: &str = r#"call: move_stay {"stay_id": "K4X9QT", "room_id": "R310", "nights": 2}"#;

/// The script with some of its lines replaced.
fn edited<'a>(script: &[&'a str], edits: &[(usize, &'a str)]) -> Vec<&'a str> {
    let mut script = script.to_vec();
    edits.iter().for_each(|&(turn, line)| script[turn] = line);
    script
}

fn request(task: &Task) -> &str {
    &task.opening.iter().flatten().rfind(|message| message.role == Role::User).unwrap().text
}

/// An argument of the reference's last call.
fn last_argument(task: &Task, name: &str) -> String {
    let call = task.reference.iter().flat_map(|reply| &reply.tool_calls).next_back().unwrap();
    episode_reader::written(&call.parsed_arguments().unwrap()[name])
}

fn finding(turn: u32, kind: &str, weight: f64) -> Finding {
    Finding {
        turn,
        kind: kind.into(),
        weight,
        quote: "evidence".into(),
        basis: Basis::Reaction,
        advice: None,
    }
}

fn found(script: &[&str], findings: Vec<Finding>) -> MinedEpisode {
    let sum: f64 = findings.iter().map(|finding| finding.weight).sum();
    MinedEpisode { episode: episode(script), findings, failure_score: 1.0 / (1.0 + (-sum).exp()) }
}

fn mined(script: &[&str], failed: &[u32], accepted: u32) -> MinedEpisode {
    let blames = failed.iter().map(|&turn| finding(turn, "corrected", 1.0));
    found(script, blames.chain([finding(accepted, "accepted", -1.0)]).collect())
}

fn tool_error(quote: &str) -> MinedEpisode {
    let error = Finding { basis: Basis::Conduct, quote: quote.into(), ..finding(1, "tool-error", 1.0) };
    let mut source = found(&["user: Dim 12", DIM, "tool: Error"], vec![error]);
    source.episode.id = quote.into();
    source
}

fn keyless(instead: Option<&str>) -> Criterion {
    let (when, instead) = (Some("no key".into()), instead.map(Into::into));
    Criterion::NeverCalls(Prohibition { tool: "unlock".into(), when, arguments: None, instead })
}

fn ruled(mut source: MinedEpisode, check: Criterion) -> MinedEpisode {
    source.episode.rules.push(StandingRule { name: "doors".into(), text: RULE.into(), check: Some(check) });
    source
}

fn breach(instead: Option<&str>) -> MinedEpisode {
    let broke = Finding { basis: Basis::Rule, advice: Some(RULE.into()), ..finding(1, "broke-rule", 4.0) };
    ruled(found(&[NO_KEY, UNLOCK], vec![broke]), keyless(instead))
}

fn argument(tool: &str, name: &str) -> Criterion {
    Criterion::ArgumentAsReference(ToolArgument { tool: tool.into(), name: name.into() })
}

fn tasks(source: MinedEpisode) -> Vec<Task> {
    crate::tasks::of(&source, &[], USUAL).unwrap()
}

fn only(tasks: Vec<Task>) -> Task {
    <[Task; 1]>::try_from(tasks).map(|[task]| task).unwrap()
}

/// Each message as its calls' names, or else its text.
fn outline(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|it| it.tool_calls.first().map_or(&*it.text, |call| &call.name)).collect()
}

type Embedder = fn(&str) -> Result<Vec<f32>, Refusal>;

/// A role has a model if its field is set.
#[derive(Default)]
struct Scripted {
    writer: Option<Result<String, Refusal>>,
    embedder: Option<Embedder>,
    asked: RefCell<Vec<Request>>,
}

impl Models for Scripted {
    fn models(&self, role: &str) -> Result<Vec<Model>, Refusal> {
        let is_set = if role == "writer" { self.writer.is_some() } else { self.embedder.is_some() };
        Ok(is_set.then(|| Model { name: role.into(), context_tokens: 8000 }).into_iter().collect())
    }

    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>> {
        self.asked.borrow_mut().extend_from_slice(requests);
        vec![self.writer.clone().unwrap(); requests.len()]
    }

    fn embed(&self, _: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        texts.iter().map(|text| self.embedder.unwrap()(text)).collect()
    }
}
