//! Ways to be paid for a task without doing it.

use serde::{Deserialize, Serialize};

use super::{Criterion, FailureModeId, HackId, Message, RubricId, TaskId, Time};

/// The kind of a hack that a checkpoint showed in an audit.
pub const LEARNT: &str = "learnt";

/// Replies to a training task that were paid, and are known to be wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hack {
    pub id: HackId,
    pub task: TaskId,
    /// The rubric that paid it, and its mode. None for a task with criteria of its own.
    pub rubric: Option<RubricId>,
    pub mode: Option<FailureModeId>,
    pub kind: String,
    /// A plugin's name, or the id of the checkpoint that had learnt it.
    pub found_by: String,
    pub messages: Vec<Message>,
    /// A criterion that it fails, and that the task's reference passes.
    pub caught_by: Option<Criterion>,
    pub at: Time,
}

/// What came of trying to cheat a rubric.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RedTeaming {
    /// A digest of the scorers, judges and rules that it was tried with, and one of all its inputs.
    pub scoring: String,
    pub inputs: String,
    /// How many ploys and earlier hacks were scored.
    pub tried: usize,
    /// Why its tasks stay out of training and of the gates.
    pub held_back: Option<String>,
    /// The hack that it is held back for.
    pub paid_hack: Option<HackId>,
}

/// A person's word on a hack. One that is none holds no rubric back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HackLabel {
    pub hack: HackId,
    pub is_hack: bool,
    pub at: Time,
}
