//! The smallest world: every tool answers as the first one in the traffic did.

use outrigger_plugin::fit::{self, Mismatch};
use outrigger_plugin::simulate::{self, Answer, Outcome, Scene};
use outrigger_plugin::{Episode, Message, Role};

fit::export!(Echo);
simulate::export!(Echo);

struct Echo;

impl fit::Guest for Echo {
    fn fit(episodes: Vec<Episode>, _mismatches: Vec<Mismatch>) -> Result<Vec<u8>, String> {
        let mut messages = episodes.into_iter().flat_map(|episode| episode.messages);
        let first_result = messages.find(|message| message.role == Role::Tool);
        Ok(first_result.map(|result| result.text.into_bytes()).unwrap_or_default())
    }
}

impl simulate::Guest for Echo {
    fn simulate(world: Vec<u8>, Scene { mut state, .. }: Scene, action: Message) -> Result<Outcome, String> {
        if world.is_empty() {
            return Ok(Outcome::Unknown("the world is empty".into()));
        }
        if action.tool_calls.is_empty() {
            return Ok(Outcome::Done(Answer { messages: Vec::new(), state }));
        }
        let text = String::from_utf8(world).map_err(|error| format!("the world is not text: {error}"))?;
        state.extend(action.tool_calls.iter().map(|call| call.name.as_str()));
        let messages = action.tool_calls.iter().map(|call| Message::result(call, &text)).collect();
        Ok(Outcome::Reply(Answer { messages, state }))
    }
}
