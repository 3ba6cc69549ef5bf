//! Calls, episodes, and the agent that they show.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::conversion::{bodies, each};
use crate::model::{
    self, AuditResult, CallId, CheckpointId, EpisodeId, Finding, KnownOutcome, Message, Outcome, Parent,
    Part, PreambleId, Split, Usage, VersionId,
};
use crate::status;

bodies! {
    /// Later feedback on the same call or episode, with the same `outcome`, updates the earlier.
    pub struct Feedback from model::Feedback {
        episode: EpisodeId,
        /// Null if it is about the whole episode.
        call: Option<CallId>,
        /// From 0 (bad) to 1 (good).
        score: Option<f64>,
        /// What the reply should have been.
        correction: Option<Message>,
        /// The team's own name for what came of it, such as `ticket-reopened`.
        outcome: Option<String>,
        at: DateTime<Utc>,
    }

    pub struct EpisodeSummary from status::EpisodeSummary {
        id: EpisodeId,
        agent: String,
        external_id: Option<String>,
        parent: Option<Parent>,
        user: Option<String>,
        calls: u32,
        last_call_at: Option<DateTime<Utc>>,
        split: Option<Split>,
        /// Unknown until its latest call and feedback are mined.
        failure_score: Option<f64>,
        /// By the plugins' own weights.
        unfitted_score: Option<f64>,
        blamed_turn: Option<u32>,
        label: Option<KnownOutcome>,
        findings: Vec<Finding>,
        feedback: Vec<Feedback> = each,
        audit: Vec<AuditResult>,
        plugin_errors: Vec<String>,
    }

    pub struct Version from model::Version {
        id: VersionId,
        agent: String,
        /// Counts from 1 within the agent.
        number: u32,
        since: DateTime<Utc>,
        /// How it differs from the one before.
        change: String,
        /// Whether it rests on too few episodes to tell the template from what is filled in.
        is_provisional: bool,
        /// What all its episodes share.
        parts: BTreeSet<Part>,
        /// A recent preamble with those parts, since they hold no text.
        exemplar: PreambleId,
    }
}

/// One request to a model, its reply, and the checkpoint that answered.
#[derive(Serialize, ToSchema)]
pub struct Call {
    id: CallId,
    episode: EpisodeId,
    /// The call that this one went on from. A retry has the same one as the call that it repeats.
    previous: Option<CallId>,
    at: DateTime<Utc>,
    agent: String,
    /// Null for the default upstream.
    upstream: Option<String>,
    /// The model that the agent named. An imported episode may not say.
    model: Option<String>,
    /// Null if the base model answered.
    checkpoint: Option<CheckpointId>,
    outcome: Outcome,
    /// One message for each choice.
    output: Vec<Message>,
    usage: Usage,
}

impl From<model::Call> for Call {
    fn from(call: model::Call) -> Self {
        Self {
            id: call.id,
            episode: call.episode,
            previous: call.previous,
            at: call.at,
            agent: call.setup.agent,
            upstream: call.setup.upstream,
            model: call.setup.model,
            checkpoint: call.checkpoint,
            outcome: call.outcome,
            output: call.output,
            usage: call.usage,
        }
    }
}

/// An episode, read as one conversation.
#[derive(Serialize, ToSchema)]
pub struct Episode {
    #[serde(flatten)]
    summary: EpisodeSummary,
    messages: Vec<Message>,
    /// The turns that the model wrote.
    replies: Vec<ReplyTurn>,
    modes: Vec<status::ShownMode>,
}

#[derive(Serialize, ToSchema)]
struct ReplyTurn {
    /// An index into `messages`.
    turn: u32,
    call: CallId,
}

impl Episode {
    pub fn new(
        summary: status::EpisodeSummary,
        transcript: model::Transcript,
        modes: Vec<status::ShownMode>,
    ) -> Self {
        let replies = transcript.replies.into_iter().map(|(turn, call)| ReplyTurn { turn, call }).collect();
        Self { summary: summary.into(), messages: transcript.messages, replies, modes }
    }
}
