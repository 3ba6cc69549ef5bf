//! What each record was made from. Summaries quote no traffic, since they are exported.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::*;
use crate::stats;
use crate::store::{Result, Store};

/// Of a batch. Its rubrics and slices take turns.
const MOST_TASKS: usize = 24;
/// Of those that a rubric or a failure mode rests on.
const MOST_EPISODES: usize = 3;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    pub id: String,
    pub summary: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
    /// The ids of what it was made from, or of a sample of that.
    pub from: Vec<String>,
    /// A call's own, as `trace id-span id`.
    pub span: Option<String>,
    /// How many steps it is from the record that was asked about.
    pub depth: usize,
}

/// A record, and then all that it was made from, depth first and each once.
pub struct Lineage(pub Vec<Origin>);

impl Lineage {
    pub fn of(store: &Store, id: &str) -> Result<Self> {
        let mut origins = Vec::new();
        let mut seen = BTreeSet::new();
        let mut waiting = vec![(id.to_owned(), 0)];
        while let Some((id, depth)) = waiting.pop() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let gone = || Origin::new(&id, "no longer stored".into(), None, []);
            let origin = Origin { depth, ..origin_of(store, &id)?.unwrap_or_else(gone) };
            // A parent's own lineage is another story, and there may be many before it.
            if !(origin.kind() == "checkpoint" && origins.iter().any(|it: &Origin| it.kind() == "checkpoint"))
            {
                waiting.extend(origin.from.iter().rev().map(|id| (id.clone(), depth + 1)));
            }
            origins.push(origin);
        }
        Ok(Self(origins))
    }
}

impl Origin {
    fn new(id: &str, summary: String, at: Option<Time>, from: impl IntoIterator<Item = String>) -> Self {
        Self { id: id.into(), summary, at, from: from.into_iter().collect(), span: None, depth: 0 }
    }

    pub fn kind(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }
}

/// None if nothing has this id.
pub fn origin_of(store: &Store, id: &str) -> Result<Option<Origin>> {
    let named =
        |ids: &[EpisodeId]| ids.iter().take(MOST_EPISODES).map(ToString::to_string).collect::<Vec<_>>();
    Ok(match id.split('-').next().unwrap_or_default() {
        "release" => store
            .get::<Release>(id)?
            .map(|it| Origin::new(id, it.to_string(), Some(it.at), it.checkpoint.map(|it| it.to_string()))),
        "checkpoint" => store.get::<Checkpoint>(id)?.map(|it| {
            let from = [it.batch.to_string()].into_iter().chain(it.parent.map(|parent| parent.to_string()));
            Origin::new(id, format!("trained for {}", it.target), Some(it.created_at), from)
        }),
        "batch" => store.get(id)?.map(|it| batch(store, it)).transpose()?,
        "task" => store.get(id)?.map(task),
        "rubric" => store.get::<Rubric>(id)?.map(|it| {
            let author = it.plugin.as_ref().map_or("a person", |plugin| &plugin.name);
            let summary = format!("version {} for {}, by {author}", it.version, it.slice());
            Origin::new(id, summary, None, named(&it.drafted_from))
        }),
        "mode" => store.get::<FailureMode>(id)?.map(|it| {
            Origin::new(id, format!("seen in {} sources", it.extent.sources), None, named(&it.founders))
        }),
        "world" => store.get::<World>(id)?.map(|it| {
            Origin::new(id, format!("fitted on {} episodes", it.fitted_on.len()), None, named(&it.fitted_on))
        }),
        "episode" => store.archive().get(id)?.map(|it| episode(store, it)).transpose()?,
        "call" => store.archive().get::<Call>(id)?.map(|it| {
            let answerer =
                it.checkpoint.map(|it| it.to_string()).or(it.setup.model).unwrap_or("a model".into());
            Origin { span: it.span, ..Origin::new(id, format!("answered by {answerer}"), Some(it.at), []) }
        }),
        "version" => store.get::<Version>(id)?.map(|it| {
            Origin::new(
                id,
                format!("version {} of {}, with {}", it.number, it.agent, it.change),
                Some(it.since),
                [],
            )
        }),
        "run" => store
            .get::<Run>(id)?
            .map(|it| Origin::new(id, format!("a run of {}", it.job), Some(it.started_at), [])),
        "hack" => store.hack(id)?.map(|it| {
            Origin::new(
                id,
                format!("{}, found by {}", it.kind, it.found_by),
                Some(it.at),
                [it.task.to_string()],
            )
        }),
        // A trainer names its rollouts as it likes.
        _ => match store.get::<Rollout>(id)? {
            Some(it) => Some(Origin::new(id, "a rollout".into(), Some(it.started_at), [it.task.to_string()])),
            None => store
                .get::<Synthesized>(id)?
                .map(|it| Origin::new(id, format!("gives {} tasks", it.tasks.len()), None, [])),
        },
    })
}

fn batch(store: &Store, batch: Batch) -> Result<Origin> {
    let mut tasks = Vec::new();
    for id in &batch.tasks {
        let task = store.get::<Task>(id)?;
        tasks.extend(task.map(|task| ((task.drafted_rubric().cloned(), task.slice), id.to_string())));
    }
    // Those with a rubric lead, since their lineage goes back to a failure.
    tasks.sort_by_key(|((rubric, _), _)| rubric.is_none());
    let summary = format!("{} tasks, of which {} are shown", batch.tasks.len(), tasks.len().min(MOST_TASKS));
    let sample = stats::in_turns(tasks).into_iter().take(MOST_TASKS);
    Ok(Origin::new(batch.id.as_ref(), summary, Some(batch.created_at), sample))
}

fn task(task: Task) -> Origin {
    let side = if task.side.split == Split::Train { "to train on" } else { "held out" };
    let summary = format!("{side}, in the slice {:?}, by {}", task.slice, task.plugin.name);
    let parent = task.variant.as_ref().and_then(|variant| variant.ancestors.last()).map(ToString::to_string);
    let source = Some(task.source.clone())
        .filter(|_| !task.source.starts_with(EVAL_SET) && !task.source.starts_with(ANCHOR_SOURCE));
    let from = [task.drafted_rubric().map(ToString::to_string), source, parent];
    let shown = task.written_from.iter().map(ToString::to_string);
    Origin::new(task.id.as_ref(), summary, None, from.into_iter().flatten().chain(shown))
}

/// It leads to the call that is blamed, or else to its last.
fn episode(store: &Store, episode: Episode) -> Result<Origin> {
    let mut kinds = BTreeSet::new();
    let mut call = episode.last_call;
    if let Some(mined) = store.get::<Mined>(&episode.id)? {
        kinds.extend(mined.standing_findings().map(|finding| finding.kind.clone()));
        if let Some((turn, transcript)) = mined.blamed_turn().zip(store.transcript_of(&mined)?) {
            call = transcript.call_at(turn).cloned().unwrap_or(call);
        }
    }
    let findings = if kinds.is_empty() { "none".into() } else { Vec::from_iter(kinds).join(", ") };
    let summary = format!("{} calls; findings: {findings}", episode.calls);
    Ok(Origin::new(episode.id.as_ref(), summary, episode.last_call_at, [call.to_string()]))
}
