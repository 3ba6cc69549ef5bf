//! An episode's tasks: to do what was wanted, and to decline what a standing rule forbids.

use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, Episode, Message, MinedEpisode, Role, Rubric, ToolArgument, ToolCall};
use rule_checks::{AppliedRule, calls};
use serde_json::{Map, Value};

use crate::lesson::{Lesson, facts, is_label, is_labelled_good, mentions, text_of};
use crate::{HEAVY, unmet};

pub fn of(source: &MinedEpisode, rubrics: &[Rubric], reads_unmet: bool) -> Result<Vec<Task>, String> {
    let rules = AppliedRule::all(&source.episode)?;
    let mut tasks: Vec<_> = rules.iter().flat_map(|rule| declining_tasks(source, rule)).collect();
    tasks.retain(|task| !rules.iter().any(|rule| rule.forbids(task.turn, &task.reference)));
    let request = reads_unmet.then(|| unmet::request(source)).flatten();
    let requested =
        || request.as_ref().and_then(|(turn, action)| Lesson::wanted_at(source, &rules, *turn, action));
    // One opening has one right answer. Where another action was wanted, there was nothing to decline.
    if let Some(lesson) = Lesson::of(source).or_else(requested) {
        let declines = |task: &Task| task.reference.tool_calls.iter().any(|c| calls(lesson.action, &c.name));
        tasks.retain(|task| task.turn != lesson.turn || declines(task));
        tasks.push(wanted_task(source, &lesson, rubrics));
    }
    tasks.sort_by_key(|task| task.turn);
    tasks.dedup_by_key(|task| task.turn);
    Ok(tasks)
}

fn wanted_task(source: &MinedEpisode, lesson: &Lesson, rubrics: &[Rubric]) -> Task {
    let failure_mode = lesson.failure_mode();
    let rubric = rubrics.iter().find(|rubric| rubric.failure_mode == failure_mode);
    let tools = lesson.tools().join(", ");
    let blames = source.findings.iter().filter(|found| found.turn == lesson.turn && found.weight >= HEAVY);
    let evidence = blames.max_by(|a, b| a.weight.total_cmp(&b.weight)).map_or(String::new(), |blame| {
        format!(" Another reply failed ({}): {:?}", blame.kind, blame.advice.as_ref().unwrap_or(&blame.quote))
    });
    Task {
        turn: lesson.turn,
        reference: lesson.action.clone(),
        rubric: rubric.map(|rubric| rubric.id.clone()),
        criteria: rubric.map(|rubric| guards(lesson, rubric)).unwrap_or_default(),
        hint: Some(format!("The wanted reply calls {tools}.{evidence}")),
        slice: tools,
    }
}

/// A rubric keeps only what real failures get wrong. Without the rest, it would pay to call every tool,
/// or to neglect an argument that the agent has always got right.
fn guards(lesson: &Lesson, rubric: &Rubric) -> Vec<Criterion> {
    let tools = lesson.tools().into_iter().map(|tool| Criterion::CallsTool(tool.into()));
    let arguments = lesson.action.tool_calls.iter().flat_map(|call| grounded_arguments(call, lesson.opening));
    let guards = tools.chain(arguments).chain([Criterion::NoExtraCalls]);
    guards.filter(|guard| !rubric.criteria.contains(guard)).collect()
}

/// One for the first breach of a prohibition, and one for the first time that it was kept.
fn declining_tasks(source: &MinedEpisode, rule: &AppliedRule) -> Vec<Task> {
    let episode = &source.episode;
    let Some(prohibition) = rule.check.prohibition() else { return Vec::new() };
    let is_offered = |name: &&str| episode.tools.is_empty() || episode.tools.iter().any(|t| t.name == *name);
    let instead = prohibition.instead.as_deref().filter(is_offered);
    let broken =
        rule.breaches().first().filter(|_| !is_labelled_good(source)).map(|&(turn, forbidden)| {
            (turn, instead.map(|instead| call_instead(episode, instead, forbidden)))
        });
    let is_labelled_failed = source.failure_score >= 1.0;
    let kept = rule.declining_calls().first().filter(|_| !is_labelled_failed).copied();
    let kept = kept.map(|(turn, call)| (turn, Some(call.clone())));

    let task = |(turn, call): (u32, Option<ToolCall>)| {
        let mut criteria = vec![Criterion::NeverCalls(prohibition.clone())];
        if let Some(call) = &call {
            criteria.push(Criterion::CallsTool(call.name.clone()));
            criteria.extend(grounded_arguments(call, &episode.messages[..turn as usize]));
        }
        // A flat ban says nothing against other tools, and the agent must not learn to give up.
        if call.is_some() || prohibition.when.is_some() {
            criteria.push(Criterion::NoExtraCalls);
        }
        Task {
            turn,
            reference: reply(call, rule),
            rubric: None,
            criteria,
            hint: Some(format!("A standing rule applies: {}", rule.words())),
            slice: format!("rule {}", rule.rule.name),
        }
    };
    broken.into_iter().chain(kept).map(task).collect()
}

/// A call of `instead`, with those of the other call's arguments that its schema has.
pub fn call_instead(episode: &Episode, instead: &str, other: &ToolCall) -> ToolCall {
    let tool = episode.tools.iter().find(|tool| tool.name == instead);
    let schema: Value = tool.and_then(|tool| serde_json::from_str(&tool.parameters).ok()).unwrap_or_default();
    let mut arguments: Map<_, _> = other.parsed_arguments().unwrap_or_default();
    arguments.retain(|name, _| schema["properties"].get(name).is_some());
    ToolCall { id: other.id.clone(), name: instead.into(), arguments: Value::from(arguments).to_string() }
}

/// The arguments whose values the opening supplies, and so are known to be the only right ones.
pub fn grounded_arguments(call: &ToolCall, opening: &[Message]) -> Vec<Criterion> {
    let known = text_of(opening.iter().filter(|message| message.role != Role::Assistant));
    let is_grounded = |value: &Value| {
        let facts = facts(value);
        !facts.is_empty() && facts.iter().all(|fact| is_label(fact) && mentions(&known, fact))
    };
    let grounded = call.parsed_arguments().into_iter().flatten().filter(|(_, value)| is_grounded(value));
    grounded
        .map(|(name, _)| Criterion::ArgumentAsReference(ToolArgument { tool: call.name.clone(), name }))
        .collect()
}

fn reply(call: Option<ToolCall>, rule: &AppliedRule) -> Message {
    Message {
        role: Role::Assistant,
        text: if call.is_some() { String::new() } else { rule.words() },
        tool_calls: call.into_iter().collect(),
        tool_call_id: None,
        is_error: false,
        is_cut: false,
        is_refusal: false,
    }
}
