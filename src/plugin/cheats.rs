//! `cheat` and `verify`: trying to be paid for nothing, and telling that from a solution.

use super::bindings::exports::outrigger::plugin::cheat;
use super::functions::{Cheat, Verify};
use super::session::{CallTopic, PluginError};
use super::tool;
use super::{Plugin, Session, convert, wit};
use crate::model::{Criterion, Message, Score, Task, digest};

const MOST_PLOYS: usize = 256;

/// A task, with all that its rollouts are paid by.
pub struct Brief {
    pub task: Task,
    /// The task's, with what is known of their effects.
    pub tools: Vec<serde_json::Value>,
    pub criteria: Vec<Criterion>,
}

pub struct Ploy {
    /// An index into the briefs.
    pub brief: usize,
    pub kind: String,
    pub messages: Vec<Message>,
    pub is_surely_wrong: bool,
    written: cheat::Ploy,
}

pub struct Attempt {
    pub ploy: Ploy,
    pub scores: Vec<Score>,
}

impl Session<'_> {
    /// There is at least one brief.
    pub async fn cheat(
        &self,
        plugin: &Plugin,
        briefs: &[Brief],
        earlier: &[Attempt],
    ) -> Result<Vec<Ploy>, PluginError> {
        let input = Cheat {
            briefs: briefs.iter().map(Into::into).collect(),
            earlier: earlier.iter().map(Into::into).collect(),
        };
        let topic = CallTopic::new(&briefs[0].task.id, briefs.iter().flat_map(Brief::about));
        let ploy = |written: cheat::Ploy| Ploy {
            brief: written.brief as usize,
            kind: written.kind.clone(),
            messages: written.messages.iter().cloned().map(convert::message).collect(),
            is_surely_wrong: written.is_surely_wrong,
            written,
        };
        Ok(self.call(plugin, &input, topic).await.0?.into_iter().take(MOST_PLOYS).map(ploy).collect())
    }

    pub async fn verify(&self, plugin: &Plugin, brief: &Brief) -> Result<Vec<Criterion>, PluginError> {
        let input = Verify { brief: brief.into() };
        let topic = CallTopic::new(&brief.task.id, brief.about());
        Ok(self.call(plugin, &input, topic).await.0?.into_iter().map(Into::into).collect())
    }
}

impl Brief {
    fn about(&self) -> impl Iterator<Item = String> {
        let users = self.task.user_keys.iter().map(ToString::to_string);
        users
            .chain([self.task.id.to_string(), self.task.source.clone()])
            .chain(self.criteria.iter().map(digest))
    }
}

impl From<&Brief> for wit::Brief {
    fn from(Brief { task, tools, criteria }: &Brief) -> Self {
        Self {
            tools: tool::tools(tools, &task.opening),
            opening: convert::messages(&task.opening),
            reference: convert::messages(&task.reference),
            turns: task.turns,
            criteria: criteria.iter().map(Into::into).collect(),
        }
    }
}

impl From<&Attempt> for cheat::Attempt {
    fn from(Attempt { ploy, scores }: &Attempt) -> Self {
        let mark = |score: &Score| cheat::Mark {
            criterion: (&score.criterion).into(),
            value: score.value,
            reason: score.reason.clone(),
        };
        Self { ploy: ploy.written.clone(), marks: scores.iter().map(mark).collect() }
    }
}
