//! An episode as the user lived it: ask, watch the agent work, react.

use std::borrow::Cow;

use crate::{Episode, Feedback, Message, Role};

/// What the model did between one user message and the next.
pub struct Exchange<'a> {
    /// The user's words before the first reply.
    pub request: String,
    /// The model's replies, with their turns. There is at least one.
    pub replies: Vec<(u32, &'a Message)>,
    /// What the user said next, if anything.
    pub reaction: Option<String>,
}

fn set_reaction(exchanges: &mut [Exchange], words: String) {
    if let Some(last) = exchanges.last_mut() {
        last.reaction = Some(words);
    }
}

impl Episode {
    /// The exchanges in order. Examples in the prompt belong to none, nor does what the client program wrote.
    pub fn exchanges(&self) -> Vec<Exchange<'_>> {
        let mut exchanges: Vec<Exchange> = Vec::new();
        let mut unanswered: Vec<Cow<str>> = Vec::new();
        for (turn, message) in (0..).zip(&self.messages) {
            match message.role {
                Role::User => unanswered.extend(message.persons_words()),
                Role::Assistant if self.replies.binary_search(&turn).is_ok() => {
                    if exchanges.is_empty() || !unanswered.is_empty() {
                        let request = std::mem::take(&mut unanswered).join("\n");
                        set_reaction(&mut exchanges, request.clone());
                        exchanges.push(Exchange { request, replies: Vec::new(), reaction: None });
                    }
                    exchanges.last_mut().expect("one was just pushed").replies.push((turn, message));
                }
                Role::Assistant if exchanges.is_empty() => unanswered.clear(),
                _ => {}
            }
        }
        if !unanswered.is_empty() {
            set_reaction(&mut exchanges, unanswered.join("\n"));
        }
        exchanges
    }

    /// The reply that feedback is about. For a whole episode, that is the last action, or else the last reply.
    pub fn turn_of(&self, feedback: &Feedback) -> Option<u32> {
        let last_action =
            || self.replies.iter().rfind(|turn| !self.messages[**turn as usize].tool_calls.is_empty());
        feedback.turn.or_else(|| last_action().or(self.replies.last()).copied())
    }

    /// The tool results that answer the reply at `turn`. Ids repeat, so they are paired by position.
    pub fn results(&self, turn: u32) -> impl Iterator<Item = &Message> {
        self.messages.iter().skip(turn as usize + 1).take_while(|message| message.role == Role::Tool)
    }
}

impl Exchange<'_> {
    /// The turns of the replies that called a tool.
    pub fn actions(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.replies.iter().filter(|(_, reply)| !reply.tool_calls.is_empty()).map(|(turn, _)| *turn)
    }

    /// The turn of the first reply.
    pub fn first_turn(&self) -> u32 {
        self.replies[0].0
    }

    pub fn contains(&self, turn: u32) -> bool {
        self.replies.iter().any(|(reply, _)| *reply == turn)
    }
}
