//! Calls, and the episodes that they make up.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{CallId, CheckpointId, EpisodeId, Message, PreambleId, Target, Time, Usage, UserKey};

/// One request to a model, its reply, and the checkpoint that answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub episode: EpisodeId,
    /// The call that this one went on from. A retry has the same one as the call that it repeats.
    pub previous: Option<CallId>,
    pub at: Time,
    pub setup: Setup,
    pub preamble: PreambleId,
    /// None if the base model answered.
    pub checkpoint: Option<CheckpointId>,
    /// After the preamble, the request is the first `kept` messages of the previous one, then `added`.
    pub kept: usize,
    pub added: Vec<Message>,
    /// Where the request repeats the previous call's reply, if it does. What follows is new.
    pub echo: Option<usize>,
    pub outcome: Outcome,
    /// One message for each choice.
    pub output: Vec<Message>,
    /// Of the first choice, unless it simply came to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    pub usage: Usage,
    /// From the request to the end of the reply. Only the proxy measures it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<u32>,
    /// The trace id and the span id that it was exported under, in hex, with a hyphen between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<String>,
}

impl Call {
    /// How many of the added messages come before the echo, and so were in an earlier request in some form.
    pub fn repeated(&self) -> usize {
        self.echo.map_or(0, |echo| echo.saturating_sub(self.kept).min(self.added.len()))
    }
}

/// Who asked whom, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub agent: String,
    /// None for the default upstream.
    pub upstream: Option<String>,
    /// The model that the agent named. An imported episode may not say.
    pub model: Option<String>,
    /// Parameters such as `temperature`, as the agent set them.
    pub sampling: Map<String, Value>,
}

/// The parameters that mean nothing, or are refused, with no tools.
const TOOL_PARAMETERS: [&str; 3] = ["tool_choice", "parallel_tool_calls", "response_format"];

impl Setup {
    /// As when a client tests its key, or reads only a label.
    pub fn wants_one_token(&self) -> bool {
        ["max_completion_tokens", "max_tokens"]
            .iter()
            .any(|key| self.sampling.get(*key).is_some_and(|it| it == 1))
    }

    pub fn drop_tool_parameters(&mut self) {
        self.sampling.retain(|key, _| !TOOL_PARAMETERS.contains(&key.as_str()));
    }

    pub fn target(&self) -> Option<Target> {
        Some(Target {
            agent: self.agent.clone(),
            upstream: self.upstream.clone(),
            model: self.model.clone()?,
        })
    }
}

/// The system prompt and the tools, which many calls share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preamble {
    pub id: PreambleId,
    pub system: Vec<Message>,
    pub tools: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Error,
    Cancelled,
}

/// The calls of one conversation or job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode {
    pub id: EpisodeId,
    pub agent: String,
    /// The agent's or the imported log's own name for it.
    pub external_id: Option<String>,
    /// The first user that it named, as stored, which may be a pseudonym.
    pub user: Option<String>,
    /// Every user that it named, the first one first.
    pub user_keys: Vec<UserKey>,
    pub parent: Option<Parent>,
    pub calls: u32,
    pub last_call: CallId,
    /// None for an imported episode, which is closed from the start.
    pub last_call_at: Option<Time>,
    pub log_line: Option<LogLine>,
    /// Whether it is a call that a client made for its own ends. Nothing is learnt from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_side_call: bool,
}

impl Episode {
    /// The first of its ancestors, or itself.
    pub fn root(&self) -> &EpisodeId {
        self.parent.as_ref().map_or(&self.id, |parent| &parent.root)
    }
}

/// The call that an episode came out of.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Parent {
    pub relation: Relation,
    pub call: CallId,
    pub episode: EpisodeId,
    pub root: EpisodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    /// It went on from a call in another way than its parent did, or began anew in the same session.
    Branch,
    SubAgent,
    /// The client asked for something of its own, such as a title or a summary.
    SideCall,
}

/// What an imported chat held besides its calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub fields: Map<String, Value>,
    /// The messages after the last reply.
    pub unanswered: Vec<Message>,
}

/// What a later call needs to find this one. It holds digests, and no text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    /// When it was recorded, in microseconds since 1970. No two are equal.
    pub order: i64,
    /// The bits of the two ids, since many links are kept in memory.
    pub call: u128,
    pub episode: u128,
    /// How many replies lead up to and include this call's.
    pub depth: u32,
    /// When the chain of deltas that its request is made of began. It is not stored, so after a restart, which a
    /// segment may not have outlasted, each conversation is stored whole once.
    #[serde(skip)]
    pub chain_start: Option<Time>,
    /// The digests of ever shorter starts of its request, by which a history that was edited finds how much it has
    /// kept. They serve only the chain, and so are not stored either.
    #[serde(skip)]
    pub starts: Box<[u64]>,
    /// How many messages its request has, after the preamble.
    pub asked: u32,
    pub request: u64,
    pub preamble: u32,
    /// The request's last message, and its last few assistant messages from newest to oldest.
    pub prompt: u32,
    pub earlier_replies: [u32; 3],
    pub keys: Box<[u64]>,
}
