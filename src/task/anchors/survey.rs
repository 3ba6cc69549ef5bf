//! What an agent's training tasks show, and what they lack. No held-out task is read.

use std::collections::{BTreeMap, BTreeSet};

use super::habits::Habits;
use super::kinds::{Kind, Kinds};
use crate::model::*;
use crate::store::{self, Store};

/// A kind with tasks from this many sources is tested on real tasks, and needs no anchors for the gates.
const ENOUGH_SOURCES: usize = 10;
/// Of each kind, that are kept to show to a writer or to be put in other words.
const MOST_SAMPLES: usize = 16;
const MOST_PROSE_SAMPLES: usize = 64;

pub(super) struct Survey {
    pub target: Target,
    pub version: VersionId,
    /// Anchors take its prompt, tools and settings.
    pub template: Task,
    pub kinds: Kinds,
    pub habits: Habits,
    /// How many of an opening's first messages are the agent's own, such as its prompt and its examples.
    pub preamble: usize,
    /// By the name of a kind, and then by source.
    samples: BTreeMap<String, BTreeMap<String, TaskId>>,
    /// The same, of the tasks that the live checkpoint was trained on.
    learnt: BTreeMap<String, BTreeMap<String, TaskId>>,
    all_learnt: BTreeSet<TaskId>,
    /// By source, some tasks in prose.
    prose: BTreeMap<String, TaskId>,
    in_use: BTreeSet<TaskId>,
}

impl Survey {
    /// One for each target that has a training task of its agent's present version.
    pub fn all(store: &Store, routing: &Routing) -> store::Result<Vec<Self>> {
        let versions = store.current_versions()?;
        let mut surveys = BTreeMap::<Target, (Self, BTreeSet<Lesson>)>::new();
        for task in store.current_tasks()? {
            let task = task?;
            let version = task.version.as_ref().filter(|it| versions.get(&task.setup.agent) == Some(it));
            let Some((target, version)) = task.setup.target().zip(version) else { continue };
            if task.side.split != Split::Train || task.variant.is_some() {
                continue;
            }
            if !surveys.contains_key(&target) {
                let survey = Self::new(target.clone(), store.require(version)?, task.clone());
                surveys.insert(target.clone(), (survey, store.lessons_of(routing.get(&target))?));
            }
            if let Some((survey, trained)) = surveys.get_mut(&target) {
                survey.add(&task, trained.contains(&task.lesson()));
            }
        }
        Ok(surveys.into_values().map(|(survey, _)| survey).collect())
    }

    pub(super) fn new(target: Target, version: Version, template: Task) -> Self {
        Self {
            target,
            kinds: Kinds::of(&version, &template),
            version: version.id,
            preamble: template.opening.len(),
            template,
            habits: Habits::default(),
            in_use: BTreeSet::new(),
            samples: BTreeMap::new(),
            learnt: BTreeMap::new(),
            all_learnt: BTreeSet::new(),
            prose: BTreeMap::new(),
        }
    }

    fn add(&mut self, task: &Task, is_learnt: bool) {
        self.in_use.insert(task.id.clone());
        self.preamble = self.preamble.min(shared_preamble(&self.template.opening, &task.opening));
        let answer = task.answer();
        // A value says more than its tool does, and comes after it.
        let shown =
            Vec::from_iter(self.kinds.0.iter().filter(|kind| kind.is_shown_by(&answer)).map(Kind::name));
        let keep = |samples: &mut BTreeMap<String, BTreeMap<_, _>>, kind: &String| {
            let own = samples.entry(kind.clone()).or_default();
            if own.len() < MOST_SAMPLES {
                own.entry(task.side.split_key.clone()).or_insert_with(|| task.id.clone());
            }
        };
        if shown.iter().any(|kind| self.sources_of(kind) < MOST_SAMPLES) {
            self.habits.note_request(task);
        }
        if task.is_prose() && self.prose.len() < MOST_PROSE_SAMPLES {
            self.prose.entry(task.side.split_key.clone()).or_insert_with(|| task.id.clone());
        }
        self.habits.note_first_call(task);
        self.habits.note_calls(task.opening.iter().chain(&task.reference));
        shown.iter().for_each(|kind| keep(&mut self.samples, kind));
        if is_learnt {
            self.all_learnt.insert(task.id.clone());
            keep(&mut self.learnt, shown.last().unwrap_or(&task.slice));
        }
    }

    pub fn lacking(&self) -> impl Iterator<Item = &Kind> {
        self.finest_kinds().filter(|kind| self.sources_of(&kind.name()) < ENOUGH_SOURCES)
    }

    /// From 1, for a kind with no task, to 0 for a common one.
    pub fn share_lacking(&self, kind: &str) -> f64 {
        ENOUGH_SOURCES.saturating_sub(self.sources_of(kind)) as f64 / ENOUGH_SOURCES as f64
    }

    /// The common tools whose whole lesson is when to call them.
    pub fn common(&self) -> impl Iterator<Item = &Kind> {
        let is_simple = |kind: &&Kind| matches!(kind, Kind::Tool(tool) if tool.required.len() <= 1 && self.habits.is_called_at_once(tool, self.preamble));
        self.finest_kinds().filter(|kind| self.sources_of(&kind.name()) >= ENOUGH_SOURCES).filter(is_simple)
    }

    pub fn tasks(&self) -> usize {
        self.in_use.len()
    }

    pub fn is_in_use(&self, task: &TaskId) -> bool {
        self.in_use.contains(task)
    }

    /// Some tasks that call this tool. None until it is common.
    pub fn calling(&self, tool: &str) -> Option<Vec<TaskId>> {
        let tasks = self.samples.get(tool).filter(|it| it.len() >= ENOUGH_SOURCES)?;
        Some(tasks.values().cloned().collect())
    }

    /// Some tasks in prose. None until they are common.
    pub fn prose(&self) -> Option<Vec<TaskId>> {
        (self.prose.len() >= ENOUGH_SOURCES).then(|| self.prose.values().cloned().collect())
    }

    /// A tool with an enum is covered by the anchors of its values.
    fn finest_kinds(&self) -> impl Iterator<Item = &Kind> {
        let next = self.kinds.0.iter().skip(1).map(Some).chain([None]);
        let pairs = self.kinds.0.iter().zip(next);
        pairs.filter(|pair| !matches!(pair, (Kind::Tool(_), Some(Kind::Value { .. })))).map(|(kind, _)| kind)
    }

    /// Counted up to `MOST_SAMPLES`.
    fn sources_of(&self, kind: &str) -> usize {
        self.samples.get(kind).map_or(0, BTreeMap::len)
    }

    /// By kind, some of the tasks that the live checkpoint was trained on.
    pub fn learnt(&self) -> impl Iterator<Item = (&String, Vec<TaskId>)> {
        self.learnt.iter().map(|(kind, tasks)| (kind, tasks.values().cloned().collect()))
    }

    pub fn is_learnt(&self, task: &TaskId) -> bool {
        self.all_learnt.contains(task)
    }

    /// Tasks of different sources, drawn by `seed`, with the kinds taking turns.
    pub fn examples(&self, seed: &str, count: usize) -> Vec<TaskId> {
        let mut drawn = Vec::new();
        for (kind, tasks) in &self.samples {
            drawn.extend(tasks.iter().map(|(source, task)| (kind, (source, task))));
        }
        drawn.sort_by_cached_key(|(kind, (source, _))| digest(&(seed, kind, source)));
        let mut sources = BTreeSet::new();
        let in_turns = crate::stats::in_turns(drawn).into_iter();
        in_turns
            .filter(|(source, _)| sources.insert(*source))
            .map(|(_, task)| task.clone())
            .take(count)
            .collect()
    }
}

/// The system messages, which may be filled in for each user, and the exchanges after them that both have.
fn shared_preamble(template: &[Message], other: &[Message]) -> usize {
    let system = template.iter().take_while(|it| it.is_system()).count();
    let others = other.iter().skip_while(|it| it.is_system());
    let shared = template[system..].iter().zip(others).take_while(|(own, others)| own == others).count();
    // An example may end in a tool's result as well as in a reply. Either way a user speaks next.
    let next_request = template[system..].iter().take(shared + 1).rposition(|it| it.role == "user");
    system + next_request.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preamble_is_the_prompt_and_the_examples_and_no_users_turn() {
        let opening = |prompt: &str, turns: &[&str]| {
            let turn = |(index, text): (usize, &&str)| match index % 2 {
                0 => Message::user(text.to_string()),
                _ => Message::assistant(text.to_string(), Vec::new()),
            };
            let system = Message { role: "system".into(), ..Message::user(prompt.into()) };
            Vec::from_iter([system].into_iter().chain(turns.iter().enumerate().map(turn)))
        };
        let template = opening("For Ann", &["An example", "Its answer", "Hi", "Yes?", "Shut it"]);
        assert_eq!(shared_preamble(&template, &opening("For Bo", &["An example", "Its answer", "Hi"])), 3);
        assert_eq!(shared_preamble(&template, &opening("For Bo", &["Open it"])), 1);
    }

    #[test]
    fn an_example_that_ends_in_a_tools_result_is_part_of_the_preamble() {
        let opening = |request: &str| {
            let said = |role: &str, text: &str| Message { role: role.into(), ..Message::user(text.into()) };
            let call = crate::model::ToolCall::default();
            let example =
                [said("user", "Dim it"), Message::assistant(String::new(), vec![call]), said("tool", "Done")];
            [&[said("system", "A prompt")], &example[..], &[said("user", request)]].concat()
        };
        assert_eq!(shared_preamble(&opening("Shut it"), &opening("Open it")), 4);
        assert_eq!(shared_preamble(&opening("Shut it"), &opening("Shut it")), 4);
    }
}
