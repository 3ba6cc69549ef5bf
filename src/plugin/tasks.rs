//! `synthesize`: what tasks are made from, and what comes back.

use serde::{Deserialize, Serialize};
use wasmtime::component::{Instance, InstancePre};

use super::bindings::exports::outrigger::plugin::synthesize;
use super::convert::{self, MinedTranscript};
use super::functions::{Checked, Function, NAME_BYTES, each, expect, is_reply, is_short, is_usable};
use super::host::Host;
use super::sandbox::Store;
use super::session::{CallTopic, PluginError};
use super::{Plugin, Session, wit};
use crate::model::{
    Commit, Criterion, Export, Location, Message, Rubric, RubricId, Setup, Task, TaskRubric, TaskUser,
    TextFile,
};

const MOST_TURNS: u32 = 200;
const HINT_BYTES: usize = 16 << 10;

/// What tasks are made from. What is no episode comes with the setup for its tasks.
#[derive(Clone, Copy)]
pub enum Material<'a> {
    Episode(&'a MinedTranscript),
    Document(&'a Location, &'a Setup, &'a TextFile),
    Commit(&'a Location, &'a Setup, &'a Commit),
}

/// A task as its plugin wrote it.
pub struct TaskDraft {
    pub turn: Option<u32>,
    pub opening: Option<Vec<Message>>,
    pub reference: Vec<Message>,
    pub turns: u32,
    pub planted: Vec<Message>,
    pub user: Option<TaskUser>,
    pub rubric: Option<RubricId>,
    pub criteria: Vec<Criterion>,
    pub hint: Option<String>,
    pub slice: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Synthesize {
    source: synthesize::Source,
    rubrics: Vec<wit::Rubric>,
    parent: Option<synthesize::Parent>,
}

impl Session<'_> {
    /// With a parent, gives its harder variants if the flag is set, and else its easier ones.
    pub async fn synthesize(
        &self,
        plugin: &Plugin,
        material: Material<'_>,
        rubrics: &[Rubric],
        parent: Option<(&Task, bool)>,
        is_first: bool,
    ) -> Result<Vec<TaskDraft>, PluginError> {
        let rubric_ids = rubrics.iter().map(|rubric| rubric.id.to_string());
        let (source, topic, originals) = match material {
            Material::Episode(_) if plugin.reads_episodes_by_model && !self.has_models(plugin) => {
                return Ok(Vec::new());
            }
            Material::Episode(mined) => {
                let transcript = &mined.episode.transcript;
                let topic = CallTopic::new(&transcript.episode, transcript.about().chain(rubric_ids));
                (synthesize::Source::Episode(mined.into()), topic, &transcript.messages[..])
            }
            Material::Document(location, _, file) => (
                synthesize::Source::Document(file.into()),
                CallTopic::new(location.source(), rubric_ids),
                &[][..],
            ),
            Material::Commit(location, _, commit) => (
                synthesize::Source::Commit(commit.into()),
                CallTopic::new(location.source(), rubric_ids),
                &[][..],
            ),
        };
        let input = Synthesize {
            source,
            rubrics: rubrics.iter().map(Into::into).collect(),
            parent: parent.map(|(task, harder)| synthesize::Parent { task: task.into(), harder }),
        };
        let tasks = self.call(plugin, &input, CallTopic { counts: is_first, ..topic }).await.0?;
        Ok(tasks.into_iter().map(|task| draft(task, rubrics, originals)).collect())
    }
}

fn draft(task: synthesize::Task, rubrics: &[Rubric], originals: &[Message]) -> TaskDraft {
    let rubric = rubrics.iter().find(|rubric| task.rubric.as_deref() == Some(rubric.id.as_ref()));
    // The contract carries text alone, so a message that the plugin left as it was is taken whole.
    let restore = |(turn, written): (usize, wit::Message)| {
        let written = convert::message(written);
        let original = originals.get(turn).filter(|it| convert::message((*it).into()) == written);
        original.cloned().unwrap_or(written)
    };
    TaskDraft {
        turn: task.turn,
        opening: task.opening.map(|opening| opening.into_iter().enumerate().map(restore).collect()),
        reference: task.reference.into_iter().map(convert::message).collect(),
        turns: task.turns,
        planted: task.planted.into_iter().map(convert::message).collect(),
        user: task.user.map(Into::into),
        rubric: rubric.map(|rubric| rubric.id.clone()),
        criteria: task.criteria.into_iter().map(Into::into).collect(),
        hint: task.hint,
        slice: task.slice,
    }
}

impl From<&TextFile> for synthesize::File {
    fn from(TextFile { path, text }: &TextFile) -> Self {
        Self { path: path.clone(), text: text.clone() }
    }
}

impl From<&Commit> for synthesize::Commit {
    fn from(Commit { message, tests, change, files }: &Commit) -> Self {
        let files = files.iter().map(Into::into).collect();
        Self { message: message.clone(), tests: tests.clone(), change: change.clone(), files }
    }
}

impl From<&Task> for synthesize::Task {
    fn from(task: &Task) -> Self {
        let (rubric, criteria) = match &task.rubric {
            TaskRubric::Drafted(rubric) => (Some(rubric.to_string()), &task.criteria),
            TaskRubric::Criteria(criteria) => (None, criteria),
        };
        Self {
            turn: task.turn,
            opening: Some(convert::messages(&task.opening)),
            reference: convert::messages(&task.reference),
            turns: task.turns,
            planted: convert::messages(&task.planted),
            user: task.user.as_ref().map(Into::into),
            rubric,
            criteria: criteria.iter().map(Into::into).collect(),
            hint: task.hint.clone(),
            slice: task.slice.clone(),
        }
    }
}

impl Function for Synthesize {
    const EXPORT: Export = Export::Synthesize;
    type Output = Vec<synthesize::Task>;

    async fn call(
        &self,
        store: &mut Store,
        instance: &Instance,
        prepared: &InstancePre<Host>,
    ) -> wasmtime::Result<Result<Self::Output, String>> {
        let exported = synthesize::GuestIndices::new(prepared)?.load(&mut *store, instance)?;
        exported.call_synthesize(store, &self.source, &self.rubrics, self.parent.as_ref()).await
    }

    fn check(&self, tasks: &Self::Output) -> Checked {
        each(tasks, |task| {
            self.check_opening(task)?;
            check_reference(task)?;
            is_short("a slice", &task.slice, NAME_BYTES)?;
            task.hint.as_ref().map_or(Ok(()), |hint| is_short("a hint", hint, HINT_BYTES))?;
            each(&task.criteria, is_usable)?;
            let is_offered = |id: &String| self.rubrics.iter().any(|rubric| rubric.id == *id);
            expect(task.rubric.as_ref().is_none_or(is_offered), || {
                "a task names a rubric that was not offered".into()
            })
        })
    }
}

impl Synthesize {
    fn check_opening(&self, task: &synthesize::Task) -> Checked {
        match (task.turn, &self.source) {
            (Some(turn), synthesize::Source::Episode(mined)) => is_reply(&mined.episode, turn)?,
            (Some(_), _) => return Err("a task has a turn, and its source is no episode".into()),
            (None, _) => {}
        }
        let opens = task.opening.as_ref().map_or(task.turn.is_some(), |opening| !opening.is_empty());
        expect(opens, || "a task needs a turn, or an opening with a message".into())
    }
}

fn check_reference(synthesize::Task { reference, turns, .. }: &synthesize::Task) -> Checked {
    let is_reply = |message: &&wit::Message| message.role == wit::Role::Assistant;
    expect(reference.first().filter(is_reply).is_some(), || "a reference must start with a reply".into())?;
    let replies = reference.iter().filter(is_reply).count() as u32;
    expect((replies..=MOST_TURNS).contains(turns), || {
        format!("a task has {turns} turns, not from its reference's {replies} to {MOST_TURNS}")
    })
}
