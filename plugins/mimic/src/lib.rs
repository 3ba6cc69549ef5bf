//! A world of tools, learnt from traffic with no model. It answers only where its evidence is good.

mod behaviour;
mod call;
mod condition;
mod layout;
mod learn;
mod memory;
mod record;
mod rule;
mod world;

use outrigger_plugin::fit::{self, Mismatch};
use outrigger_plugin::simulate::{self, Answer, Outcome};
use outrigger_plugin::{Episode, Message, Role};
use world::World;

fit::export!(Mimic);
simulate::export!(Mimic);

/// How often a way of answering must have been right, to be used.
const RELIABLE: f64 = 0.8;

struct Mimic;

impl fit::Guest for Mimic {
    fn fit(episodes: Vec<Episode>, mismatches: Vec<Mismatch>) -> Result<Vec<u8>, String> {
        serde_json::to_vec(&learn::world(&episodes, &mismatches)).map_err(|error| error.to_string())
    }
}

impl simulate::Guest for Mimic {
    /// The conversation shows every change, so the state is read from it and not from the last state.
    fn simulate(
        world: Vec<u8>,
        _: String,
        earlier: Vec<Message>,
        action: Message,
    ) -> Result<Outcome, String> {
        let world: World = serde_json::from_slice(&world)
            .map_err(|error| format!("the world is not one of mine: {error}"))?;
        let mut episode = conversation(earlier);
        if action.tool_calls.is_empty() {
            return Ok(Outcome::Done(world.state(&episode)));
        }
        let mut messages = Vec::new();
        // One at a time, so that each call sees what the one before it changed.
        for call in &action.tool_calls {
            let (text, is_error) = match world.answer(&episode, call) {
                Ok(answer) => answer,
                Err(why) => return Ok(Outcome::Unknown(format!("{}: {why}", call.name))),
            };
            let result = Message {
                role: Role::Tool,
                text,
                tool_calls: Vec::new(),
                tool_call_id: Some(call.id.clone()),
                is_error,
                is_cut: false,
                is_refusal: false,
            };
            episode
                .messages
                .extend([Message { tool_calls: vec![call.clone()], ..action.clone() }, result.clone()]);
            messages.push(result);
        }
        Ok(Outcome::Reply(Answer { messages, state: world.state(&episode) }))
    }
}

fn conversation(messages: Vec<Message>) -> Episode {
    let (id, agent, tools, rules, replies, feedback) = Default::default();
    Episode { id, agent, tools, rules, messages, replies, feedback }
}

#[cfg(test)]
mod tests;
