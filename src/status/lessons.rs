//! Tasks, read as what they teach.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::census::Census;
use super::search::Found;
use crate::model::*;
use crate::release::{self, LiveRouting, Verdicts};
use crate::store::{Result, Store};
use crate::task;

const PAGE_SIZE: usize = 25;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct LessonFilter {
    agent: Option<String>,
    /// Only those that this failure mode's rubric scores.
    mode: Option<String>,
    /// Those of this checkpoint's batch, in the place of those in use.
    checkpoint: Option<String>,
    /// Those that are struck, in the place of those in use.
    struck: bool,
    /// The `next` of the page before.
    after: usize,
}

#[derive(Serialize, ToSchema)]
pub struct LessonRow {
    /// Its task's.
    id: TaskId,
    agent: String,
    /// The id of an episode, a document, a commit or an anchor.
    source: String,
    split: Split,
    /// The last thing that the user said.
    request: Option<Message>,
    /// Null if no reply was blamed, or its episode is no longer stored.
    mistake: Option<Mistake>,
    /// The replies of its reference.
    wanted: Vec<Message>,
    /// Why that is believed.
    hint: Option<String>,
    struck: Option<Struck>,
}

/// The reply that was blamed.
#[derive(Serialize, ToSchema)]
struct Mistake {
    turn: u32,
    reply: Message,
    findings: Vec<Finding>,
}

#[derive(Serialize, ToSchema)]
struct Struck {
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    /// Null for the data folder's own token.
    by: Option<String>,
}

/// Those of failure modes come first, since the others mostly keep what the agent does right.
pub fn find_lessons(store: &Store, census: &Census, filter: &LessonFilter) -> Result<Found<LessonRow>> {
    let versions = filter.mode.as_deref().map(|id| store.rubrics_of(&mode_id(id))).transpose()?;
    let fits = |agent: &str, rubric: Option<&RubricId>| {
        filter.agent.as_ref().is_none_or(|it| it == agent)
            && versions.as_ref().is_none_or(|versions| versions.iter().any(|it| Some(&it.id) == rubric))
    };
    let mut found = Vec::new();
    if let Some(ids) = named_tasks(store, filter)? {
        for id in ids {
            let task = store
                .get::<Task>(id)?
                .filter(|it| it.variant.is_none() && fits(&it.setup.agent, it.drafted_rubric()));
            found.extend(task.map(|it| (it.drafted_rubric().is_none(), it.id)));
        }
    } else {
        let cards = census.tasks.iter().filter(|it| !it.is_variant && fits(&it.agent, it.rubric.as_ref()));
        found.extend(cards.map(|it| (it.rubric.is_none(), it.id.clone())));
    }
    found.sort_by_key(|(lacks_rubric, _)| *lacks_rubric);
    let mut items = Vec::new();
    for (_, id) in found.iter().skip(filter.after).take(PAGE_SIZE) {
        items.extend(store.get(id)?.map(|task| row(store, task)).transpose()?);
    }
    let next = Some(filter.after.saturating_add(PAGE_SIZE)).filter(|next| *next < found.len());
    Ok(Found { items, next: next.map(|it| it.to_string()), total: Some(found.len()) })
}

fn mode_id(id: &str) -> FailureModeId {
    FailureModeId::with_suffix(id.strip_prefix("mode-").unwrap_or(id))
}

/// None if the filter asks for the tasks in use.
fn named_tasks(store: &Store, filter: &LessonFilter) -> Result<Option<Vec<TaskId>>> {
    if filter.struck {
        let mut strikes = store.all().collect::<Result<Vec<Strike>>>()?;
        strikes.sort_by_key(|it| Reverse(it.at));
        return strikes.into_iter().map(|it| present_task(store, it)).collect::<Result<_>>().map(Some);
    }
    let Some(id) = &filter.checkpoint else { return Ok(None) };
    let batch = store.get::<Batch>(store.require::<Checkpoint>(id)?.batch)?;
    Ok(Some(batch.map(|it| it.tasks).unwrap_or_default()))
}

/// The task on which a lesson was struck may have been erased with its rubric, and made anew.
fn present_task(store: &Store, strike: Strike) -> Result<TaskId> {
    let refused = store.get::<Synthesized>(strike.source())?.unwrap_or_default().refused;
    for Refused { task, .. } in refused {
        if store
            .get::<Task>(&task)?
            .is_some_and(|it| it.variant.is_none() && Strike::key_of(&it) == strike.lesson)
        {
            return Ok(task);
        }
    }
    Ok(strike.task)
}

fn row(store: &Store, task: Task) -> Result<LessonRow> {
    Ok(LessonRow {
        request: task.opening.iter().rfind(|message| message.role == "user").cloned(),
        mistake: mistake(store, &task)?,
        wanted: task.reference_replies().cloned().collect(),
        struck: store.strike_on(&task)?.map(|Strike { at, by, .. }| Struck { at, by }),
        id: task.id,
        agent: task.setup.agent,
        source: task.source,
        split: task.side.split,
        hint: task.hint,
    })
}

fn mistake(store: &Store, task: &Task) -> Result<Option<Mistake>> {
    let Some((first, mined)) = task.turn.zip(store.get::<Mined>(&task.source)?) else { return Ok(None) };
    // A task of several turns opens before its look-ups, so its mistake may come later than its own turn.
    let is_its = |it: &&Finding| it.turn == first || it.turn > first && task.needs_world();
    let settling = mined.standing_findings().filter(is_its).filter(|it| it.weight.abs() >= SETTLING_WEIGHT);
    let earliest = settling.min_by_key(|it| (it.turn, it.weight < 0.0));
    let Some(turn) = earliest.filter(|it| it.weight > 0.0).map(|it| it.turn) else { return Ok(None) };
    let reply = store.transcript_of(&mined)?.and_then(|it| it.messages.into_iter().nth(turn as usize));
    let findings =
        mined.standing_findings().filter(|it| it.turn == turn && it.weight > 0.0).cloned().collect();
    Ok(reply.map(|reply| Mistake { turn, reply, findings }))
}

/// A lesson, and what striking it would do.
#[derive(Serialize, ToSchema)]
pub struct LessonInFull {
    #[serde(flatten)]
    lesson: LessonRow,
    withdraws: Withdrawal,
    /// The checkpoints that are not yet released, and whose verdicts would lapse.
    lapses: Vec<CheckpointId>,
    /// The checkpoints in service that were trained on it, and would keep it.
    kept_by: Vec<CheckpointId>,
}

pub fn lesson(verdicts: Verdicts, routing: &LiveRouting, task: Task) -> anyhow::Result<LessonInFull> {
    let store = verdicts.store;
    let mut lapses = Vec::new();
    for (Checkpoint { id, target, .. }, route) in release::unreleased(store, routing)? {
        let stands = verdicts.standing(&id, &route).is_ok_and(|verdict| verdict.is_some());
        lapses.extend((stands && target.agent == task.setup.agent).then_some(id));
    }
    let mut kept_by = Vec::new();
    let routes = routing.routes();
    let in_service =
        routes.iter().filter(|it| it.target.agent == task.setup.agent).flat_map(Route::in_service);
    for id in BTreeSet::from_iter(in_service) {
        kept_by.extend(store.lessons_of(Some(id))?.contains(&task.lesson()).then(|| id.clone()));
    }
    let tasks = task::tasks_of_lesson(store, &task)?;
    let mut in_use = store.get::<Synthesized>(&task.source)?.unwrap_or_default().tasks;
    if let Some(target) = task.setup.target().filter(|_| task.source.starts_with(ANCHOR_SOURCE)) {
        in_use.extend(store.anchors(&target, task.side.split)?.into_iter().map(|(_, anchor)| anchor.id));
    }
    let has_one = |batch: &&Batch| batch.tasks_and_rehearsal().any(|id| tasks.contains(id));
    let withdraws = Withdrawal {
        tasks: in_use.iter().filter(|id| tasks.contains(*id)).count(),
        batches: store.waiting_batches()?.iter().filter(has_one).count(),
    };
    Ok(LessonInFull { lesson: row(store, task)?, withdraws, lapses, kept_by })
}
