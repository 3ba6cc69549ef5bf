//! Tasks, and how hard they are.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    CheckpointId, Criterion, Location, Message, PluginRef, RubricId, Setup, Side, TaskId, Time, UserKey,
    VersionId,
};

/// What the slice and the source of a task from an operator's eval set start with.
pub const EVAL_SET: &str = "set ";

/// An opening and a rubric, with the source it was made from and a reference solution. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// The id of an episode, a document or a commit. An anchor is a source of its own.
    pub source: String,
    /// None for an episode.
    pub location: Option<Location>,
    /// The episode's reply whose request gave it its tools.
    pub turn: Option<u32>,
    /// Kept so that the task can be erased after retention has removed its source.
    pub user_keys: Vec<UserKey>,
    #[serde(flatten)]
    pub side: Side,
    pub slice: String,
    pub setup: Setup,
    /// The version of the agent whose prompt, tools and model it has. None if it has no version's.
    pub version: Option<VersionId>,
    /// Its episode's version, if that is an earlier one.
    pub ported_from: Option<VersionId>,
    pub tools: Vec<serde_json::Value>,
    pub opening: Vec<Message>,
    /// Replies that solve it, each followed by the world's answer.
    pub reference: Vec<Message>,
    /// The most replies that a rollout may give.
    pub turns: u32,
    /// Tool calls and their results that are true in its world, and that the agent has not seen.
    pub planted: Vec<Message>,
    pub user: Option<TaskUser>,
    pub rubric: TaskRubric,
    /// Its own criteria, beside those of a drafted rubric.
    pub criteria: Vec<Criterion>,
    /// What hindsight or the source knows.
    pub hint: Option<String>,
    pub variant: Option<Variant>,
    pub plugin: PluginRef,
    /// Of an anchor, the tasks that it may quote. It is erased with any of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written_from: Vec<TaskId>,
}

impl Task {
    pub fn needs_world(&self) -> bool {
        self.turns > 1
    }

    /// Whether it wants one reply in words, which a plugin's own check reads.
    pub fn is_prose(&self) -> bool {
        let own = if let TaskRubric::Criteria(criteria) = &self.rubric { criteria } else { &self.criteria };
        let is_in_words = matches!(&self.reference[..], [reply] if reply.tool_calls.is_empty());
        is_in_words && own.iter().any(|it| matches!(it, Criterion::Custom { .. }))
    }

    pub fn drafted_rubric(&self) -> Option<&RubricId> {
        match &self.rubric {
            TaskRubric::Drafted(rubric) => Some(rubric),
            TaskRubric::Criteria(_) => None,
        }
    }

    pub fn reference_replies(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.reference.iter().filter(|message| message.is_assistant())
    }

    /// All the reference's calls and its last words, as one reply.
    pub fn answer(&self) -> Message {
        let calls = self.reference_replies().flat_map(|reply| reply.tool_calls.clone()).collect();
        Message::assistant(self.reference_replies().next_back().map(Message::text).unwrap_or_default(), calls)
    }

    pub fn lesson(&self) -> Lesson {
        Lesson { source: self.source.clone(), turn: self.turn }
    }

    /// 0 for a task that is no variant.
    pub fn generation(&self) -> usize {
        self.variant.as_ref().map_or(0, |variant| variant.ancestors.len())
    }
}

/// Where a task comes from. It stays when a new rubric, or a new version of the agent, gives the task another id.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Lesson {
    source: String,
    turn: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum TaskRubric {
    Drafted(RubricId),
    Criteria(Vec<Criterion>),
}

/// Whom a world plays when the agent speaks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskUser {
    pub goal: String,
    /// Said only when asked for.
    pub facts: Vec<Fact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub value: String,
}

/// When an episode that was made into tasks was found to have gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExpiredSource {
    pub episode: super::EpisodeId,
    pub at: super::Time,
}

/// A task's place in its family.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    /// From the first of the family to its parent.
    pub ancestors: Vec<TaskId>,
    /// Whether it was asked to be harder than its parent, or easier.
    pub harder: bool,
}

/// The tasks that a source gives now. Those of its earlier revisions stay stored, but are not used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Synthesized {
    pub source: String,
    /// None for an episode.
    pub location: Option<Location>,
    /// A digest of all that the tasks were made from and checked with.
    pub inputs: String,
    /// The same, for the last try, if it could not be finished.
    pub failed_on: Option<String>,
    /// A digest of the standing rules and the evidence alone: the findings, the text, or how tests are run.
    pub findings: String,
    pub tasks: Vec<TaskId>,
    pub refused: Vec<Refused>,
}

/// A task that failed a check, and is not used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refused {
    pub task: TaskId,
    pub fault: TaskFault,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TaskFault {
    AnswerInOpening,
    DoingNothingPasses,
    ReferenceFails,
    Unscorable,
    CopyOfHeldOut,
    Outdated,
    PaysACheat,
    AnswerIsMasked,
    Outvoted,
    Struck,
}

impl fmt::Display for TaskFault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How one checkpoint fares on one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    pub task: TaskId,
    /// None for the base model.
    pub checkpoint: Option<CheckpointId>,
    pub at: Time,
    /// A digest of the worlds that it was played in, and one of those and all else that bears on its band.
    pub worlds: String,
    pub inputs: String,
    pub rewards: Vec<Option<f64>>,
    pub band: Band,
    /// Whether it has been too easy for any checkpoint.
    pub in_regression_set: bool,
    /// Why it is unplayable.
    pub obstacle: Option<String>,
    pub grounding: Option<Grounding>,
    /// Whether variants have been asked for.
    pub varied: bool,
    pub plugin: PluginRef,
}

/// How the same checkpoint fares when it is shown the task's hint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grounding {
    pub rewards: Vec<Option<f64>>,
    /// The mean reward with the hint, less that without it.
    pub gap: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Band {
    #[serde(rename = "in-band")]
    Within,
    TooHard,
    TooEasy,
    Retired,
    Unclear,
    /// Its reference does not pass in its world.
    Unplayable,
}
