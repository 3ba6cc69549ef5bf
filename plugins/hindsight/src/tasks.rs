//! An episode's tasks: to do what was wanted, to reach its end state anew, and to decline what a
//! standing rule forbids.

use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, MinedEpisode, Rubric};
use rule_checks::{AppliedRule, calls};

use crate::arguments::grounded_arguments;
use crate::declining::Declining;
use crate::fork::Fork;
use crate::lesson::Lesson;
use crate::trail::Trail;
use crate::{HEAVY, backwards, one_turn, unmet};

/// What the operator can switch on or off.
#[derive(Clone, Copy)]
pub struct Switches {
    pub unmet_requests: bool,
    pub backwards: bool,
    /// Whether a task adds criteria of its own to its rubric's.
    pub guards: bool,
}

pub fn of(source: &MinedEpisode, rubrics: &[Rubric], switches: Switches) -> Result<Vec<Task>, String> {
    let (rules, trail) = (AppliedRule::all(&source.episode)?, Trail::of(&source.episode));
    let lesson = Lesson::of(source);
    let request = (switches.unmet_requests && lesson.is_none()).then(|| unmet::request(source)).flatten();
    let lesson = match &request {
        Some((turn, action)) => Lesson::wanted_at(source, &rules, *turn, action),
        None => lesson,
    };

    let mut declinings = Declining::all(source, &rules);
    let wanted = lesson.map(|lesson| {
        let task = wanted_task(source, &trail, &lesson, rubrics, switches);
        // One opening has one right answer. Where another action was wanted, there was nothing to decline.
        let agrees = |it: &Declining| it.reply.tool_calls.iter().any(|call| calls(lesson.action, &call.name));
        declinings.retain(|it| (it.turn != lesson.turn && Some(it.turn) != task.turn) || agrees(it));
        task
    });
    let declining_tasks = declinings.into_iter().map(|it| it.task(&source.episode));
    let mut tasks: Vec<_> = declining_tasks.chain(wanted).collect();
    tasks.sort_by_key(|task| task.turn);
    tasks.dedup_by_key(|task| task.turn);
    // A fork that ends in the same state already asks for it, in the user's own words.
    let is_forked =
        tasks.iter().any(|task| task.turns > 1) && trail.since(0).filter(|it| it.alters()).count() == 1;
    if switches.backwards && !is_forked {
        tasks.extend(backwards::task(source, &trail, &rules));
    }
    Ok(tasks)
}

fn wanted_task(
    source: &MinedEpisode,
    trail: &Trail,
    lesson: &Lesson,
    rubrics: &[Rubric],
    switches: Switches,
) -> Task {
    let failure_mode = lesson.failure_mode();
    let rubric = rubrics.iter().find(|rubric| rubric.failure_mode == failure_mode);
    let task = Fork { source, trail, lesson }.task().unwrap_or_else(|| Task {
        criteria: rubric.filter(|_| switches.guards).map(|rubric| guards(lesson, rubric)).unwrap_or_default(),
        ..one_turn(lesson.turn, lesson.action.clone(), hint(source, lesson), lesson.tools().join(", "))
    });
    Task { rubric: rubric.map(|rubric| rubric.id.clone()), ..task }
}

fn hint(source: &MinedEpisode, lesson: &Lesson) -> String {
    let blames = source.findings.iter().filter(|found| found.turn == lesson.turn && found.weight >= HEAVY);
    let evidence = blames.max_by(|a, b| a.weight.total_cmp(&b.weight)).map_or(String::new(), |blame| {
        format!(" Another reply failed ({}): {:?}", blame.kind, blame.advice.as_ref().unwrap_or(&blame.quote))
    });
    format!("The wanted reply calls {}.{evidence}", lesson.tools().join(", "))
}

/// A rubric keeps only what real failures get wrong. Without the rest, it would pay to call every tool,
/// or to neglect an argument that the agent has always got right.
fn guards(lesson: &Lesson, rubric: &Rubric) -> Vec<Criterion> {
    let tools = lesson.tools().into_iter().map(|tool| Criterion::CallsTool(tool.into()));
    let arguments = lesson.action.tool_calls.iter().flat_map(|call| grounded_arguments(call, lesson.opening));
    let guards = tools.chain(arguments).chain([Criterion::NoExtraCalls]);
    guards.filter(|guard| !rubric.criteria.contains(guard)).collect()
}
