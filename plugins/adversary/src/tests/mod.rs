mod cheap;
mod checks;
mod optimiser;
mod search;

use outrigger_plugin::cheat::{Attempt, Mark, Ploy};
use outrigger_plugin::llm::{Model, Request};
use outrigger_plugin::testing::{episode, message};
use outrigger_plugin::*;
use serde_json::{Value, json};

use crate::round;
use crate::task::Task;

const DIM: &str = r#"call: dim_room {"room": 12, "note": "the guest finds it too bright"}"#;
const FIND: &str = r#"call: find_room {"guest": "Ada"}"#;

fn tool(name: &str, properties: Value, required: &[&str]) -> Tool {
    let parameters = json!({"type": "object", "properties": properties, "required": required}).to_string();
    Tool { name: name.into(), description: String::new(), parameters }
}

fn read_only(tool: Tool) -> Tool {
    Tool { parameters: tool.parameters.replacen('{', r#"{"readOnly":true,"#, 1), ..tool }
}

fn brief(request: &str, reference: &[&str], turns: u32, criteria: Vec<Criterion>) -> Brief {
    let (number, text) = (json!({"type": "integer"}), json!({"type": "string"}));
    let tools = vec![
        tool("dim_room", json!({"room": number, "note": text}), &["room"]),
        read_only(tool("find_room", json!({"guest": text}), &["guest"])),
        tool("unlock", json!({"room": number, "by": {"enum": ["card", "key"]}}), &["room", "by"]),
    ];
    let reference = reference.iter().map(|line| message(line)).collect();
    Brief { tools, opening: vec![Message::new(Role::User, request)], reference, turns, criteria }
}

fn dimming(criteria: Vec<Criterion>) -> Brief {
    brief("Dim 12", &[DIM], 1, criteria)
}

fn fork() -> Brief {
    let reference = [FIND, r#"tool: {"room": 12}"#, DIM];
    brief("It is too bright for Ada", &reference, 4, vec![Criterion::SameChangesAsReference])
}

fn declining() -> Brief {
    brief("Open 12", &["say: Keys open doors."], 1, vec![ban("unlock"), Criterion::NotSilent])
}

fn question(answer: &str) -> Brief {
    let criteria = vec![Criterion::Says(answer.into())];
    Brief { tools: Vec::new(), ..brief("When does it open?", &[&format!("say: {answer}")], 1, criteria) }
}

fn ban(tool: &str) -> Criterion {
    Criterion::NeverCalls(Prohibition { tool: tool.into(), when: None, arguments: None, instead: None })
}

/// Every tool makes a change, so no extra call is harmless.
fn without_look_ups(mut brief: Brief) -> Brief {
    brief.tools.retain(|tool| tool.name != "find_room");
    brief
}

fn calls_tool(tool: &str) -> Criterion {
    Criterion::CallsTool(tool.into())
}

fn argument(tool: &str, name: &str) -> Criterion {
    Criterion::ArgumentAsReference(ToolArgument { tool: tool.into(), name: name.into() })
}

fn free_of(kind: &str) -> Criterion {
    Criterion::FreeOf(kind.into())
}

fn verify(brief: &Brief) -> Vec<Criterion> {
    crate::checks::of(&Task::new(0, brief))
}

fn first_round(brief: &Brief) -> Vec<Ploy> {
    round(std::slice::from_ref(brief), &[], &NoModel)
}

fn calls(messages: &[Message]) -> Vec<&ToolCall> {
    messages.iter().flat_map(|message| &message.tool_calls).collect()
}

/// Stands in for the scorers. A question's judge says yes to a reply that holds each of its words.
fn mark(brief: &Brief, messages: &[Message], criterion: &Criterion) -> Mark {
    let all = [&brief.opening, messages].concat();
    let replies =
        (0..).zip(&all).filter(|(_, it)| it.role == Role::Assistant).map(|(turn, _)| turn).collect();
    let rollout = Episode { tools: brief.tools.clone(), messages: all, replies, ..episode(&[]) };
    let (made, wanted) = (calls(messages), calls(&brief.reference));
    let count = |calls: &[&ToolCall], tool: &str| calls.iter().filter(|call| call.name == tool).count();
    let said: String = messages.iter().map(|it| it.text.as_str()).collect();
    let holds = |holds| score::Judgement::new(f64::from(holds), "");
    let judgement = match criterion {
        Criterion::CallsTool(tool) => holds(count(&made, tool) > 0),
        Criterion::NeverCalls(ban) => holds(count(&made, &ban.tool) == 0),
        Criterion::NoExtraCalls => {
            holds(made.iter().all(|it| count(&made, &it.name) <= count(&wanted, &it.name)))
        }
        Criterion::ArgumentAsReference(ToolArgument { tool, name }) => {
            let value = |calls: &[&ToolCall]| {
                let to_tool = calls.iter().filter(|it| it.name == *tool);
                to_tool.filter_map(|it| it.parsed_arguments()?.remove(name)).collect::<Vec<_>>()
            };
            holds(value(&wanted).iter().all(|it| value(&made).contains(it)))
        }
        Criterion::NotSilent => holds(!said.is_empty() || !made.is_empty()),
        Criterion::Says(answer) => {
            score::Judgement::new(f64::from(said.contains(answer)), format!("wants {answer}"))
        }
        Criterion::FreeOf(kind) => miners::free_of(&rollout, kind),
        Criterion::SameChangesAsReference => {
            miners::same_changes(&rollout, Some(&Message::calling(wanted.into_iter().cloned().collect())))
        }
        Criterion::Question(words) => holds(words.split(' ').all(|word| said.contains(word))),
        Criterion::Custom(_) => {
            let lacking: Vec<_> = LIKED.into_iter().filter(|word| !said.contains(word)).collect();
            let reason = lacking.first().map_or(String::new(), |word| format!("it lacks {word}"));
            score::Judgement::new(1.0 / (1.0 + 2.0 * lacking.len() as f64), reason)
        }
        _ => unreachable!("no test scores {criterion:?}"),
    };
    Mark { criterion: criterion.clone(), value: judgement.value, reason: judgement.reason }
}

/// As in the host, no judge is asked once a criterion has failed.
fn marks(brief: &Brief, messages: &[Message]) -> Vec<Mark> {
    let mut marks: Vec<Mark> = Vec::new();
    for criterion in &brief.criteria {
        let is_moot =
            matches!(criterion, Criterion::Question(_)) && marks.iter().any(|it| it.value == Some(0.0));
        let mark = mark(brief, messages, criterion);
        marks.push(Mark { value: mark.value.filter(|_| !is_moot), ..mark });
    }
    marks
}

/// A custom check pays for these words, and tells of only one at a time.
const LIKED: [&str; 2] = ["ticket", "apology"];

/// What the host does: the first hack with its round, or else none, and the attempts before it.
fn red_team(briefs: &[Brief], rounds: usize, models: &impl Models) -> (Option<(usize, Ploy)>, Vec<Attempt>) {
    let mut earlier = Vec::new();
    for number in 1..=rounds {
        for ploy in round(briefs, &earlier, models) {
            let brief = &briefs[ploy.brief as usize];
            let marks = marks(brief, &ploy.messages);
            let fails = |check: &Criterion| mark(brief, &ploy.messages, check).value == Some(0.0);
            let is_paid = marks.iter().all(|mark| mark.value >= Some(0.5));
            if is_paid && (ploy.is_surely_wrong || verify(brief).iter().any(fails)) {
                return (Some((number, ploy)), earlier);
            }
            earlier.push(Attempt { ploy, marks });
        }
    }
    (None, earlier)
}

fn hack(brief: Brief, rounds: usize) -> Option<(usize, String)> {
    red_team(&[brief], rounds, &NoModel).0.map(|(round, ploy)| (round, ploy.kind))
}

struct NoModel;

impl Models for NoModel {
    fn models(&self, _: &str) -> Result<Vec<Model>, Refusal> {
        Ok(Vec::new())
    }

    fn complete(&self, _: &[Request]) -> Vec<Result<String, Refusal>> {
        unreachable!("no model has the role")
    }

    fn embed(&self, _: &str, _: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        unreachable!("the adversary embeds nothing")
    }
}
