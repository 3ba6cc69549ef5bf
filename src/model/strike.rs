//! A person's word that a lesson is wrong.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Message, Task, TaskId, Time, digest};

/// No task of a struck lesson is trained on or tested on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strike {
    /// From `key_of`.
    pub lesson: String,
    /// The task on which it was struck.
    pub task: TaskId,
    pub agent: String,
    pub at: Time,
    /// The name of the token. None for the data folder's own.
    pub by: Option<String>,
}

impl Strike {
    /// It stays when a new rubric or a new version of the agent gives the task another id. It changes with the
    /// answer, so that a lesson comes back once feedback has put it right.
    pub fn key_of(task: &Task) -> String {
        let request = task.opening.iter().rfind(|message| message.role == "user").map(Message::text);
        let answer = task.answer();
        let calls =
            Vec::from_iter(answer.tool_calls.iter().map(|it| (&it.function.name, &it.function.arguments)));
        format!("{}/{}", task.source, digest(&(task.turn, request, answer.text(), calls)))
    }

    pub fn source(&self) -> &str {
        self.lesson.split('/').next().unwrap_or_default()
    }
}

/// What an act takes out of use.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Withdrawal {
    pub tasks: usize,
    /// Those that hold one of the tasks, and have no checkpoint yet.
    pub batches: usize,
}
