//! An episode's tasks: to do what was wanted, to reach its end state anew, and to decline what a
//! standing rule forbids.

use miners::SETTLES;
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{MinedEpisode, Rubric};
use rule_checks::{AppliedRule, calls};

use crate::declining::Declining;
use crate::fork::Fork;
use crate::lesson::Lesson;
use crate::one_turn::one_turn;
use crate::plan::keeps_rules;
use crate::trail::Trail;
use crate::unmet::Unmet;
use crate::vouching::rests_on_manners;
use crate::wanted::Support;
use crate::{backwards, look_up, prose};

/// What the operator can switch on or off.
#[derive(Clone, Copy)]
pub struct Switches {
    pub unmet_requests: Unmet,
    pub backwards: bool,
    /// Whether a task adds criteria of its own to its rubric's.
    pub guards: bool,
}

pub fn of(source: &MinedEpisode, rubrics: &[Rubric], switches: Switches) -> Result<Vec<Task>, String> {
    let (rules, trail) = (AppliedRule::all(&source.episode)?, Trail::of(&source.episode));
    let mut declinings = Declining::all(source, &rules);
    let mut wanted = Vec::new();
    let mut lessons = Lesson::all(source, switches.unmet_requests);
    lessons.retain(|lesson| !rests_on_manners(source, &trail, &rules, lesson));
    for lesson in lessons {
        let task = wanted_task(source, &trail, &lesson, rubrics, switches);
        // One opening has one right answer. Where another action was wanted, there was nothing to decline.
        let agrees =
            |it: &Declining| it.reply.tool_calls.iter().any(|call| calls(&lesson.action, &call.name));
        declinings.retain(|it| (it.turn != lesson.turn && Some(it.turn) != task.turn) || agrees(it));
        wanted.push(task);
    }
    if wanted.is_empty() {
        // A rule's check may hold against words too, which the host's check of the reference finds.
        wanted = prose::tasks(source, rubrics);
    }
    let declining_tasks = declinings.into_iter().map(|it| it.task(&source.episode, rubrics));
    let mut tasks: Vec<_> = declining_tasks.chain(wanted).collect();
    tasks.sort_by_key(|task| task.turn);
    tasks.dedup_by_key(|task| task.turn);
    // A fork that ends in the same state already asks for it, in the user's own words.
    let is_forked =
        tasks.iter().any(|task| task.turns > 1) && trail.since(0).filter(|it| it.alters()).count() == 1;
    if switches.backwards && !is_forked {
        tasks.extend(backwards::task(source, &trail, &rules));
    }
    if tasks.is_empty() {
        tasks.extend(look_up::task(source, &trail).filter(|task| keeps_rules(&source.episode, task)));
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
    let criteria = match rubric {
        // A rubric keeps only what real failures get wrong. Without the rest, it would pay to call every
        // tool, or to neglect an argument that the agent has always got right.
        Some(rubric) => {
            let guards = lesson.criteria().into_iter().filter(|_| switches.guards);
            guards.filter(|guard| !rubric.criteria.contains(guard)).collect()
        }
        // With no criteria, the host compares a rollout with the reference.
        None if lesson.is_known_whole() => Vec::new(),
        None => lesson.criteria(),
    };
    let task = Fork { source, trail, lesson }.task().unwrap_or_else(|| Task {
        criteria,
        ..one_turn(lesson.turn, lesson.action.clone(), hint(source, lesson), lesson.tools().join(", "))
    });
    Task { rubric: rubric.map(|rubric| rubric.id.clone()), ..task }
}

fn hint(source: &MinedEpisode, lesson: &Lesson) -> String {
    let blames = source.findings.iter().filter(|found| found.turn == lesson.turn && found.weight >= SETTLES);
    let evidence = blames.max_by(|a, b| a.weight.total_cmp(&b.weight)).map_or(String::new(), |blame| {
        format!(" Another reply failed ({}): {:?}", blame.kind, blame.advice.as_ref().unwrap_or(&blame.quote))
    });
    let support = match lesson.support {
        Support::Feedback => "the team gave it",
        Support::Reported => "a miner reported it",
        Support::Accepted => "the user accepted it",
        Support::Unopposed => "it followed a correction, and nobody objected",
        Support::AskedFor => "the user asked for it",
    };
    format!("The wanted reply calls {}: {support}.{evidence}", lesson.tools().join(", "))
}
