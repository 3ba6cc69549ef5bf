//! Calls, and the episodes that they make up.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CallId, CheckpointId, EpisodeId, Message, Time, ToolsId};

/// One request to a model, its reply, and the checkpoint that answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub episode: EpisodeId,
    /// Its place in the episode, from 0.
    pub position: u32,
    pub at: Time,
    pub setup: Setup,
    /// None if the base model answered.
    pub checkpoint: Option<CheckpointId>,
    /// The request's messages are the first `kept` of the request before it, then `added`.
    pub kept: usize,
    pub added: Vec<Message>,
    pub outcome: Outcome,
    /// One message for each choice.
    pub output: Vec<Message>,
    pub usage: Usage,
}

/// All that a request holds besides its messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The model that the agent named. An imported episode may not say.
    pub model: Option<String>,
    pub tools: ToolsId,
    /// Parameters such as `temperature`, as the agent set them.
    pub sampling: Map<String, Value>,
}

/// A list of tool schemas, stored once however many calls send it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tools {
    pub id: ToolsId,
    pub schemas: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Error,
    Cancelled,
}

/// A count that the server did not give stays unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// The calls of one conversation or job, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode {
    pub id: EpisodeId,
    /// The agent's or the imported log's own name for it.
    pub external_id: Option<String>,
    pub user: Option<String>,
    /// How many calls it has. This is also its revision.
    pub calls: u32,
    /// None for an imported episode, which cannot go on.
    pub last_call_at: Option<Time>,
    /// In an imported episode, the messages after the last reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<Message>,
}

/// An episode read as one conversation. A turn is an index into `messages`.
#[derive(Clone, Debug)]
pub struct Transcript {
    pub episode: EpisodeId,
    pub messages: Vec<Message>,
    /// The turns that the model wrote, ascending, each with the setup of its call.
    pub replies: Vec<(u32, Setup)>,
}

impl Transcript {
    pub fn new(episode: &Episode, calls: Vec<Call>) -> Self {
        let mut messages: Vec<Message> = Vec::new();
        let mut replies: Vec<(u32, Setup)> = Vec::new();
        for call in calls {
            // A reply stands only if the next request went on from it.
            let goes_on = call.added.first().is_some_and(Message::is_assistant);
            let standing = call.kept + usize::from(goes_on && call.kept > 0);
            replies.truncate(replies.partition_point(|(turn, _)| (*turn as usize) < standing));
            messages.truncate(call.kept);
            messages.extend(call.added);
            if let (Outcome::Ok, Some(reply)) = (call.outcome, call.output.into_iter().next()) {
                replies.push((messages.len() as u32, call.setup));
                messages.push(reply);
            }
        }
        messages.extend(episode.unanswered.iter().cloned());
        Self { episode: episode.id.clone(), messages, replies }
    }

    /// The setup of the call that wrote `turn`, if the model wrote it.
    pub fn setup(&self, turn: u32) -> Option<&Setup> {
        let index = self.replies.binary_search_by_key(&turn, |(turn, _)| *turn).ok()?;
        Some(&self.replies[index].1)
    }
}

/// An episode that a request would continue if it began with a certain history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Continuation {
    /// The digest of that history.
    pub history: String,
    pub episode: EpisodeId,
    /// The episode's `calls` when this was written. A later call makes it stale.
    pub calls: u32,
    /// How many messages the episode's last request had.
    pub asked: usize,
}
