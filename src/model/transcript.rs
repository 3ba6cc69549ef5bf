//! An episode read as one conversation.

use super::{Call, CallId, EpisodeId, Message, Outcome};

/// A turn is an index into `messages`. Turns that the agent later trimmed from its history are still here.
#[derive(Clone, Debug)]
pub struct Transcript {
    pub episode: EpisodeId,
    pub messages: Vec<Message>,
    /// The turns that the model wrote, ascending, each with its call.
    pub replies: Vec<(u32, CallId)>,
}

impl Transcript {
    /// In `path`, each call went on from the one before it.
    pub fn new(episode: EpisodeId, system: Vec<Message>, path: Vec<Call>) -> Self {
        let (mut messages, mut replies) = (system, Vec::new());
        for call in path {
            let has_reply_last = replies.last().is_some_and(|(turn, _)| *turn as usize + 1 == messages.len());
            let known = match call.echo {
                // The echo says which choice the agent went on with.
                Some(echo) if has_reply_last => {
                    messages.pop();
                    echo.saturating_sub(call.kept)
                }
                _ => 0,
            };
            messages.extend(call.added.into_iter().skip(known));
            if let (Outcome::Ok, Some(reply)) = (call.outcome, call.output.into_iter().next()) {
                replies.push((messages.len() as u32, call.id));
                messages.push(reply);
            }
        }
        Self { episode, messages, replies }
    }

    /// The call that wrote `turn`, if the model wrote it.
    pub fn call_at(&self, turn: u32) -> Option<&CallId> {
        let index = self.replies.binary_search_by_key(&turn, |(turn, _)| *turn).ok()?;
        Some(&self.replies[index].1)
    }
}
