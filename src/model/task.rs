//! Tasks, and how hard they are.

use serde::{Deserialize, Serialize};

use super::{CheckpointId, Criterion, EpisodeId, Message, PluginRef, RubricId, Setup, Side, TaskId, UserKey};

/// An opening and a rubric, with the source it was made from and a reference solution. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub source: EpisodeId,
    /// Kept so that the task can be erased after retention has removed its source.
    pub user_keys: Vec<UserKey>,
    #[serde(flatten)]
    pub side: Side,
    pub slice: String,
    pub setup: Setup,
    pub tools: Vec<serde_json::Value>,
    pub opening: Vec<Message>,
    pub reference: Message,
    pub rubric: TaskRubric,
    /// Its own criteria, beside those of a drafted rubric.
    pub criteria: Vec<Criterion>,
    /// What hindsight knows. A rollout is not shown it.
    pub hint: Option<String>,
    pub plugin: PluginRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TaskRubric {
    Drafted(RubricId),
    Criteria(Vec<Criterion>),
}

/// The tasks that an episode gives now. Those of its earlier revisions stay stored, but are not used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synthesized {
    pub episode: EpisodeId,
    /// A digest of all that the tasks were made from.
    pub inputs: String,
    /// The same, for the last try, if the plugin failed on it.
    pub failed_on: Option<String>,
    /// A digest of the findings and the standing rules alone.
    pub findings: String,
    pub tasks: Vec<TaskId>,
}

/// How one checkpoint fares on one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    pub task: TaskId,
    /// None for the base model.
    pub checkpoint: Option<CheckpointId>,
    pub rewards: Vec<Option<f64>>,
    pub band: Band,
    pub plugin: PluginRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Band {
    #[serde(rename = "in-band")]
    Within,
    TooHard,
    TooEasy,
    Retired,
    Unclear,
}
