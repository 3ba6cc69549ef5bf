//! The tasks that a candidate may be tested on, and the order in which they are taken.

use std::collections::{BTreeMap, BTreeSet};

use super::comparisons::Comparison;
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::store::{self, Store};
use crate::task::{Hold, Holds, Kinds, Originals};

const REGRESSION: &str = "regression";
pub(super) const ANCHORS: &str = "anchors";
/// For a kind of request to be tested without its anchors.
const ENOUGH_HELD_OUT_SOURCES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Held out, and its source has tested this candidate for an improvement already.
    Read,
    Unread,
    /// Held out, but it came after the bet on its source was placed.
    Late,
    /// Held out, and it has tested too many others.
    Overused,
    /// Held out, and its rubric pays a cheat. It shows no improvement, but the audit must see it.
    Suspect,
    /// An anchor, an earlier lesson, or of the regression set or the operator's. It can only show harm.
    Regression,
}

pub(super) struct TestTask {
    pub task: TaskId,
    pub source: String,
    pub slices: Vec<String>,
    /// The kinds of request that it tests.
    pub kinds: Vec<String>,
    pub role: Role,
}

impl TestTask {
    /// Whether it is here because the incumbent passes it, or was trained to.
    pub fn is_selected(&self) -> bool {
        self.role == Role::Regression && !self.source.starts_with(EVAL_SET)
    }
}

#[derive(Default)]
pub(super) struct TestSet {
    pub tasks: Vec<TestTask>,
    /// Every kind of request that the agent's tools allow, or that the incumbent has learnt.
    pub kinds: BTreeSet<String>,
}

/// By role, then the least used source first, and then at random. No score bears on the order.
pub(super) fn for_candidate(
    store: &Store,
    config: &Config,
    session: &Session,
    Comparison { candidate, incumbent, is_recheck }: &Comparison,
    of_sets: &[Task],
) -> anyhow::Result<TestSet> {
    let target = &candidate.target;
    let trained = trained_on(store, candidate)?;
    let holds = Holds::read(store, config, session)?;
    let uses_by_source = store.held_out_uses(target)?;
    let modes = store.all().map(|it| it.map(|it: Rubric| (it.id.clone(), it.slice())));
    let modes = modes.collect::<store::Result<BTreeMap<_, _>>>()?;
    let others = |source: &String| {
        uses_by_source.get(source).map_or(0, |uses| uses.keys().filter(|id| **id != candidate.id).count())
    };
    let learnt = store.lessons_of(incumbent.as_ref())?;
    let mut offered = None;
    let mut tools = BTreeSet::new();
    let mut tasks = Vec::new();
    for task in store.current_tasks()? {
        let task = task?;
        let is_learnt = task.side.split == Split::Train && learnt.contains(&task.lesson());
        let hold = holds.on(&task);
        if hold == Some(Hold::Outdated) || task.setup.target().as_ref() != Some(target) {
            continue;
        }
        let is_read =
            uses_by_source.get(&task.side.split_key).is_some_and(|uses| uses.contains_key(&candidate.id));
        let role = match task.side.split {
            Split::Train if is_learnt && hold.is_none() => Role::Regression,
            Split::Train if store.get::<Calibration>(&task.id)?.is_some_and(|it| it.in_regression_set) => {
                Role::Regression
            }
            Split::Train => continue,
            // It came later than a like task that the candidate was trained on.
            _ if trained.refuse(&task).is_some() => continue,
            _ if hold == Some(Hold::RubricPaysAHack) => Role::Suspect,
            // A recheck chooses among no candidates, so it wears nothing.
            _ if *is_recheck => Role::Unread,
            _ if store.held_out_uses_of(&task, &uses_by_source, Some(&candidate.id))?
                >= config.gate.max_uses.get() =>
            {
                Role::Overused
            }
            _ if is_read => Role::Read,
            _ => Role::Unread,
        };
        if offered.is_none() && task.version.is_some() {
            offered = Some(Kinds::of_version(store, &task)?);
        }
        // A tool that only some users have is no kind, but the verdict must say if it went untested.
        tools
            .extend(task.tools.iter().filter_map(|tool| tool["function"]["name"].as_str()).map(String::from));
        let mut kinds = slices(&task, &modes);
        kinds.extend(offered.iter().flat_map(|offered| offered.shown_by(&task)));
        let kinds = Vec::from_iter(BTreeSet::from_iter(kinds));
        let slices = if role == Role::Regression { within(REGRESSION, &kinds) } else { kinds.clone() };
        tasks.push(TestTask { task: task.id, source: task.side.split_key, slices, kinds, role });
    }
    tasks.extend(anchors(store, candidate, &holds, &trained, &tasks)?);
    let mut wanted = BTreeSet::from_iter(offered.iter().flat_map(Kinds::names));
    // A lesson that has expired, or could not be ported to the agent's new version, may still be lost.
    for id in store.trained_into(incumbent.as_ref())? {
        let is_wanted = |task: &Task| {
            matches!(holds.on(task), None | Some(Hold::Outdated))
                && task.answer().tool_calls.iter().all(|call| tools.contains(&call.function.name))
        };
        wanted.extend(store.get(id)?.filter(is_wanted).iter().flat_map(|task| slices(task, &modes)));
    }
    wanted.extend(tools);
    for task in of_sets {
        let tools = task.answer().tool_calls.into_iter().map(|call| call.function.name);
        let kinds = tools.chain(offered.iter().flat_map(|offered| offered.shown_by(task)));
        let kinds = Vec::from_iter(BTreeSet::from_iter(kinds));
        tasks.push(TestTask {
            task: task.id.clone(),
            source: task.source.clone(),
            slices: within(&task.slice, &kinds),
            kinds,
            role: Role::Regression,
        });
    }
    tasks.sort_by_cached_key(|it| {
        (it.role, others(&it.source), digest(&(&candidate.id, &it.source)), it.task.clone())
    });
    tasks.dedup_by(|a, b| a.task == b.task);
    Ok(TestSet { tasks, kinds: wanted })
}

/// The held-out anchors, as they are now, to go beside the `others`.
pub(super) fn present_anchors(
    store: &Store,
    config: &Config,
    session: &Session,
    candidate: &Checkpoint,
    others: &[TestTask],
) -> store::Result<Vec<TestTask>> {
    anchors(store, candidate, &Holds::read(store, config, session)?, &trained_on(store, candidate)?, others)
}

/// The kinds with too few anchors among the `tasks` to stand in for their users.
pub(super) fn thinly_anchored(kinds: &BTreeSet<String>, tasks: &[TestTask]) -> BTreeSet<String> {
    let mut anchors = BTreeMap::<_, usize>::new();
    for kind in tasks.iter().flat_map(|it| &it.slices).filter_map(|slice| anchored_kind(slice)) {
        *anchors.entry(kind).or_default() += 1;
    }
    let is_thin = |kind: &&String| anchors.get(kind.as_str()).is_none_or(|it| *it < ENOUGH_HELD_OUT_SOURCES);
    kinds.iter().filter(is_thin).cloned().collect()
}

/// Whether it is a part of the regression set, and not the whole.
pub(super) fn is_regression_kind(slice: &str) -> bool {
    slice.strip_prefix(REGRESSION).is_some_and(|rest| rest.starts_with(' '))
}

/// The kind of an anchors' slice.
pub(super) fn anchored_kind(slice: &str) -> Option<&str> {
    slice.strip_prefix(ANCHORS)?.strip_prefix(' ')
}

/// Anchors stand in for users. A written request may be nonsense, so a kind that enough held-out users have
/// asked for is tested on theirs.
fn anchors(
    store: &Store,
    candidate: &Checkpoint,
    holds: &Holds,
    trained: &Originals,
    others: &[TestTask],
) -> store::Result<Vec<TestTask>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for item in others.iter().filter(|it| !matches!(it.role, Role::Suspect | Role::Regression)) {
        item.kinds.iter().for_each(|kind| _ = users.entry(kind).or_default().insert(&item.source));
    }
    users.retain(|_, sources| sources.len() >= ENOUGH_HELD_OUT_SOURCES);
    let mut tasks = Vec::new();
    for (kind, task) in store.anchors(&candidate.target, Split::HeldOut)? {
        if !users.contains_key(&kind) && holds.on(&task).is_none() && trained.refuse(&task).is_none() {
            let slices = within(ANCHORS, std::slice::from_ref(&kind));
            let tools = task.answer().tool_calls.into_iter().map(|call| call.function.name);
            let kinds = tools.chain([kind]).collect();
            tasks.push(TestTask {
                task: task.id,
                source: task.side.split_key,
                slices,
                kinds,
                role: Role::Regression,
            });
        }
    }
    Ok(tasks)
}

/// A group's slice, and one for each of these kinds within it.
fn within(group: &str, kinds: &[String]) -> Vec<String> {
    [group.into()].into_iter().chain(kinds.iter().map(|kind| format!("{group} {kind}"))).collect()
}

/// A pilot shapes training, so it is tested on its own tasks and on no held-out one.
pub(super) fn for_pilot(store: &Store, comparison: &Comparison) -> store::Result<TestSet> {
    let mut tasks = Vec::new();
    for id in store.require::<Batch>(&comparison.candidate.batch)?.tasks {
        let item = |task: Task| TestTask {
            task: task.id,
            source: task.side.split_key,
            slices: Vec::new(),
            kinds: Vec::new(),
            role: Role::Unread,
        };
        tasks.extend(store.get(id)?.map(item));
    }
    Ok(TestSet { tasks, ..TestSet::default() })
}

/// Its own, one for each tool that its reference calls, and its failure mode's.
fn slices(task: &Task, modes: &BTreeMap<RubricId, String>) -> Vec<String> {
    let tools = task.answer().tool_calls.into_iter().map(|call| call.function.name);
    let mode = task.drafted_rubric().and_then(|rubric| modes.get(rubric)).cloned();
    Vec::from_iter(BTreeSet::from_iter(tools.chain(mode).chain([task.slice.clone()])))
}

fn trained_on(store: &Store, candidate: &Checkpoint) -> store::Result<Originals> {
    let mut trained = Originals::default();
    let batches = store.batches_behind(Some(&candidate.id))?;
    for task in BTreeSet::from_iter(batches.iter().flat_map(Batch::tasks_and_rehearsal)) {
        store.get(task)?.inspect(|task| trained.add(task));
    }
    Ok(trained)
}
