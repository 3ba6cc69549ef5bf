//! An episode read as one conversation.

use serde_json::Value;

use super::echo::restore_echo;
use super::{
    Call, CallId, Episode, EpisodeId, Id, Message, Outcome, Rollout, Task, Time, UserKey, WORLDS_ANSWERS,
};

/// A turn is an index into `messages`. Turns that the agent later trimmed from its history are still here.
#[derive(Clone, Debug)]
pub struct Transcript {
    pub episode: EpisodeId,
    pub agent: String,
    pub user_keys: Vec<UserKey>,
    /// Of the last call.
    pub at: Time,
    /// In the form of chat completions.
    pub tools: Vec<Value>,
    pub messages: Vec<Message>,
    /// The turns that the model wrote, ascending, each with its call.
    pub replies: Vec<(u32, CallId)>,
    /// The replies that the server gave a reason to stop for, by turn.
    pub finish_reasons: Vec<(u32, String)>,
    /// The ids of other episodes and users whose words were put into it.
    pub quotes: Vec<String>,
}

impl Transcript {
    /// In `path`, each call went on from the one before it.
    pub fn new(episode: Episode, system: Vec<Message>, tools: Vec<Value>, path: Vec<Call>) -> Self {
        let mut messages = system;
        let mut replies = Vec::new();
        let mut finish_reasons = Vec::new();
        let at = path.last().map(|call| call.at).unwrap_or_default();
        for call in path {
            let has_reply_last = replies.last().is_some_and(|(turn, _)| *turn as usize + 1 == messages.len());
            let repeated = call.repeated();
            let mut added = call.added;
            // The echo says which choice the agent went on with.
            if call.echo.is_some()
                && has_reply_last
                && let Some(reply) = messages.pop()
            {
                added.drain(..repeated);
                restore_echo(reply, &mut added);
            }
            messages.extend(added);
            if let (Outcome::Ok, Some(reply)) = (call.outcome, call.output.into_iter().next()) {
                let turn = messages.len() as u32;
                replies.push((turn, call.id));
                let reason = call.finish_reason.filter(|it| it != "length" || !call.setup.wants_one_token());
                finish_reasons.extend(reason.map(|reason| (turn, reason)));
                messages.push(reply);
            }
        }
        let Episode { id, agent, user_keys, log_line, is_side_call, .. } = episode;
        if is_side_call {
            replies.clear();
            finish_reasons.clear();
        }
        messages.extend(log_line.into_iter().flat_map(|line| line.unanswered));
        Self {
            episode: id,
            agent,
            user_keys,
            at,
            tools,
            messages,
            replies,
            finish_reasons,
            quotes: Vec::new(),
        }
    }

    /// The task's opening and what the rollout added. Only the latter has replies.
    pub fn of_rollout(task: &Task, rollout: &Rollout) -> Self {
        let added = (task.opening.len() as u32..).zip(&rollout.transcript);
        let replies = added.filter(|(_, message)| message.is_assistant());
        Self {
            episode: EpisodeId::of(&task.id),
            agent: task.setup.agent.clone(),
            user_keys: task.user_keys.clone(),
            at: rollout.started_at,
            tools: task.tools.clone(),
            messages: [&task.opening[..], &rollout.transcript].concat(),
            replies: replies.map(|(turn, _)| (turn, CallId::of(&(&rollout.id, turn)))).collect(),
            finish_reasons: Vec::new(),
            quotes: [task.id.to_string(), task.source.clone()]
                .into_iter()
                .chain(task.written_from.iter().map(ToString::to_string))
                .chain(rollout.quotes_worlds().then(|| WORLDS_ANSWERS.into()))
                .collect(),
        }
    }

    /// The conversation up to and including the reply at `turn`, which is then its only reply.
    pub fn ending_at(mut self, turn: u32) -> Self {
        self.messages.truncate(turn as usize + 1);
        self.replies.retain(|(reply, _)| *reply == turn);
        self.finish_reasons.retain(|(reply, _)| *reply == turn);
        self
    }

    /// The call that wrote `turn`, if the model wrote it.
    pub fn call_at(&self, turn: u32) -> Option<&CallId> {
        let index = self.replies.binary_search_by_key(&turn, |(turn, _)| *turn).ok()?;
        Some(&self.replies[index].1)
    }

    /// The ids by which a copy of its text is found again, to be erased.
    pub fn about(&self) -> impl Iterator<Item = String> {
        self.user_keys
            .iter()
            .map(ToString::to_string)
            .chain([self.episode.to_string()])
            .chain(self.quotes.clone())
    }
}
