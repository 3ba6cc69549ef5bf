//! The calls that an episode's model made, as look-ups and changes.

use episode_reader::Step;
use outrigger_plugin::{Episode, Message, Role};
use rule_checks::after_examples;

use crate::arguments::text_of;

/// The most that are planted in one task's world.
const MOST_LOOK_UPS: usize = 32;

pub struct Trail<'a> {
    pub episode: &'a Episode,
    steps: Vec<Step<'a>>,
}

impl<'a> Trail<'a> {
    pub fn of(episode: &'a Episode) -> Self {
        let mut steps = episode_reader::steps(episode);
        steps.retain(|step| episode.replies.binary_search(&step.turn).is_ok());
        Self { episode, steps }
    }

    /// The steps from the turn `start` on.
    pub fn since(&self, start: u32) -> impl Iterator<Item = &Step<'a>> {
        self.steps[self.steps.partition_point(|step| step.turn < start)..].iter()
    }

    /// The look-ups that show the world as it was at `start`: those that were answered before it changed.
    pub fn look_ups(&self, start: u32) -> Vec<&Step<'a>> {
        let unchanged = self.since(start).take_while(|step| !step.alters());
        let answered = |step: &&Step| step.only_looks && step.result.is_some() && step.failure.is_none();
        unchanged.filter(answered).take(MOST_LOOK_UPS).collect()
    }

    /// The look-ups, and the agent's thoughts and sums among them. A rollout may call these tools freely.
    pub fn planted(&self, start: u32) -> Vec<Message> {
        let unchanged = self.since(start).take_while(|step| !step.alters());
        let thoughts =
            unchanged.filter(|step| step.only_thinks() && !step.only_looks && step.result.is_some());
        let thoughts = thoughts.filter(|step| step.failure.is_none()).take(MOST_LOOK_UPS);
        replayed(thoughts.chain(self.look_ups(start)))
    }

    /// What the agent had been told before a turn, in plain form.
    pub fn known_at(&self, turn: u32) -> String {
        text_of(told_before(self.episode, turn))
    }

    /// Whether it answered in words before this turn. An agent that must call a tool can ask nothing.
    pub fn speaks_before(&self, turn: u32) -> bool {
        let speaks = |reply: &Message| reply.tool_calls.is_empty() && !reply.is_cut && !reply.text.is_empty();
        self.episode.own_replies().any(|(at, reply)| at < turn && speaks(reply))
    }
}

/// The messages before a turn, but for examples in the prompt, which tell the agent nothing of this user.
pub fn told_before(episode: &Episode, turn: u32) -> impl Iterator<Item = &Message> {
    let opening = &episode.messages[..turn as usize];
    let (examples, talk) = opening.split_at(after_examples(episode).min(turn) as usize);
    examples.iter().filter(|message| message.role == Role::System).chain(talk)
}

/// Each step as a reply of its own, followed by its result if it had one.
pub fn replayed<'a>(steps: impl IntoIterator<Item = &'a Step<'a>>) -> Vec<Message> {
    let messages = |step: &Step| {
        let result = step.result.map(|result| Message::result(step.call, &result.text));
        [Message::calling(vec![step.call.clone()])].into_iter().chain(result)
    };
    steps.into_iter().flat_map(messages).collect()
}
