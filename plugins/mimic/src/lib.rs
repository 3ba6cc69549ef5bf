//! A world of tools, learnt from traffic with no model. It answers only where its evidence is good.

mod behaviour;
mod call;
mod condition;
mod conversation;
mod errors;
mod examples;
mod handover;
mod infer;
mod layout;
mod learn;
mod memory;
mod record;
mod rule;
mod thresholds;
mod world;

use conversation::Conversation;
use outrigger_plugin::fit::{self, Mismatch};
use outrigger_plugin::simulate::{self, Answer, Outcome, Scene};
use outrigger_plugin::{Episode, Message};
use world::World;

fit::export!(Mimic);
simulate::export!(Mimic);

struct Mimic;

impl fit::Guest for Mimic {
    fn fit(episodes: Vec<Episode>, mismatches: Vec<Mismatch>) -> Result<Vec<u8>, String> {
        let world = learn::world(episodes, &mismatches);
        if world.tools.is_empty() { Ok(Vec::new()) } else { world.write().map_err(|error| error.to_string()) }
    }
}

impl simulate::Guest for Mimic {
    /// The conversation shows every change, so the state is read from it and not from the last state.
    fn simulate(world: Vec<u8>, scene: Scene, action: Message) -> Result<Outcome, String> {
        if action.tool_calls.is_empty() {
            return Ok(Outcome::Unknown("it plays no user".into()));
        }
        let world = World::read(world).ok_or("the world is not one of mine")?;
        let mut conversation = Conversation::of(scene, &world.examples);
        let (mut messages, mut is_over) = (Vec::new(), false);
        // One at a time, so that each call sees what the one before it changed.
        for call in &action.tool_calls {
            let result = match world.answer(&conversation, call) {
                Ok((text, is_error)) => Message { is_error, ..Message::result(call, text) },
                Err(why) => return Ok(Outcome::Unknown(format!("{}: {why}", call.name))),
            };
            let is_error = conversation.add(call, &result);
            is_over |= world.handovers.get(&call.name).is_some_and(|handover| handover.follows(is_error));
            messages.push(result);
        }
        let answer = Answer { messages, state: conversation.state() };
        Ok(if is_over { Outcome::Done(answer) } else { Outcome::Reply(answer) })
    }
}

#[cfg(test)]
mod tests;
