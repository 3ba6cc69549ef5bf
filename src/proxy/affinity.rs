//! Remembers who answered each recent reply, so that a conversation stays with one checkpoint.
//!
//! It holds digests and ids, and is lost at a restart. A conversation is then drawn as a new one is.

use std::sync::Mutex;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::{Arm, CheckpointId, Message};
use crate::recent::Recent;
use crate::sync::lock;
use crate::wire::{Reply, Request};

/// At least so many replies are remembered, and at most twice as many.
const REMEMBERED: usize = 25_000;
/// Of open conversations that are alike so far.
const MOST_ALIKE: usize = 16;
/// How many of a request's last replies are looked for, since other sidecars may have seen the latest.
const REPLIES_TRIED: usize = 8;

/// Who answered, and under which side of a canary.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// None for the base model.
    pub checkpoint: Option<CheckpointId>,
    pub arm: Option<Arm>,
}

/// Where in a conversation a request stands.
#[derive(Clone, Copy)]
pub struct Place {
    /// Of the agent, and the label or the user.
    scope: u64,
    /// Of those and the request's last message.
    prompt: u64,
    /// Of its label, or of the conversation that the provider holds.
    conversation: Option<u64>,
}

impl Place {
    pub fn of(agent: &str, label: Option<&str>, request: &Request) -> Self {
        let scope = mix(mix(0, agent), label.or(request.user.as_deref()).unwrap_or_default());
        let conversation = label.or(request.conversation.as_deref()).map(|id| mix(scope, id));
        Self { scope, prompt: mix_prompt(scope, request.messages.last()), conversation }
    }
}

/// Under each key, the newest is last.
#[derive(Default)]
pub struct Affinity(Mutex<Recent<Vec<Assignment>, REMEMBERED>>);

impl Affinity {
    /// `has_id` tells whether a later call may name the reply, and not repeat it.
    pub fn remember(&self, place: Place, reply: &Reply, has_id: bool, assignment: &Assignment) {
        let by_text = reply.output.iter().map(|choice| mix_reply(place.prompt, choice));
        let by_id = reply.id.as_ref().filter(|_| has_id).map(|id| mix(place.scope, id));
        let keys: Vec<_> = by_text.chain(by_id).chain(place.conversation).collect();
        let mut recent = lock(&self.0);
        for key in keys {
            let alike = recent.get_or_insert_with(key, || Vec::with_capacity(1));
            if assignment.arm.is_some() || alike.last() != Some(assignment) {
                alike.drain(..alike.len().saturating_sub(MOST_ALIKE - 1));
                alike.push(assignment.clone());
            }
        }
    }

    /// Who answered the conversation that this request goes on with. Of several that are alike so far, it
    /// takes the newest, as the recorder does.
    pub fn recall(&self, place: Place, request: &Request) -> Option<Assignment> {
        let messages = &request.messages;
        let replies = (0..messages.len()).rev().filter(|at| messages[*at].is_assistant()).take(REPLIES_TRIED);
        let by_text =
            replies.map(|at| mix_reply(mix_prompt(place.scope, messages[..at].last()), &messages[at]));
        let by_id = request.previous_response.as_ref().map(|id| mix(place.scope, id));
        by_id.into_iter().chain(place.conversation).chain(by_text).find_map(|key| {
            let mut recent = lock(&self.0);
            let alike = recent.peek_mut(key)?;
            // The last one stays, for a retry.
            if alike.len() > 1 { alike.pop() } else { alike.last().cloned() }
        })
    }

    /// Whether another conversation has begun as this one does, in this trial. Replies that no model gave are
    /// examples in the prompt, and are then all that is compared. One that goes on has a history of its own.
    pub fn has_seen(&self, trial: &str, messages: &[Message]) -> bool {
        let start =
            messages.iter().rposition(Message::is_assistant).map_or(messages, |last| &messages[..=last]);
        let key = start.iter().fold(mix(1, trial), mix_reply);
        let mut recent = lock(&self.0);
        let has_seen = recent.has(key);
        recent.get_or_insert_with(key, Vec::new);
        has_seen
    }
}

fn mix_prompt(scope: u64, prompt: Option<&Message>) -> u64 {
    mix(scope, prompt.map(Message::text).unwrap_or_default().trim())
}

/// SDKs respace a call's arguments when they send it back, so its id and its name stand for it.
fn mix_reply(prompt: u64, reply: &Message) -> u64 {
    let calls = reply.tool_calls.iter();
    calls.fold(mix(prompt, reply.text().trim()), |hash, call| mix(mix(hash, &call.id), &call.function.name))
}

fn mix(hash: u64, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), hash)
}
