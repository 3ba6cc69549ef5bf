//! How one or two policies fare on a set of tasks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Estimate, TaskId};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Evaluation {
    pub policies: Vec<String>,
    /// All the tasks together, then each slice.
    pub slices: Vec<SliceEvaluation>,
    pub tasks: Vec<TaskEvaluation>,
    /// How many tasks were left out because their reference does not pass in their world.
    pub unplayable: usize,
    /// Why some rewards are unknown, if a server, a world or the budget is the cause.
    pub failure: Option<String>,
}

/// In each interval, the tasks of one split key count as one.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SliceEvaluation {
    /// None for all the tasks together.
    pub slice: Option<String>,
    pub tasks: usize,
    pub sources: usize,
    /// For each policy, its mean reward over the rollouts that were scored.
    pub rewards: Vec<Option<Estimate>>,
    /// For each policy, the share of its rollouts that were not.
    pub unscored: Vec<f64>,
    /// The second policy's reward less the first's, on the tasks where both have one.
    pub gain: Option<Estimate>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TaskEvaluation {
    pub task: TaskId,
    /// The split key.
    pub source: String,
    pub slice: String,
    /// A list for each policy, as with `rollouts`, which holds their ids.
    pub rewards: Vec<Vec<Option<f64>>>,
    pub rollouts: Vec<Vec<String>>,
}
