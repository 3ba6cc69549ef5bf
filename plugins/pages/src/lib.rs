//! A browsing world, learnt from traffic with no model: pages, and where each action on them leads.

mod action;
mod browser;
mod learn;
mod page;
mod site;
mod template;

use outrigger_plugin::fit::{self, Mismatch};
use outrigger_plugin::simulate::{self, Answer, Outcome, Scene};
use outrigger_plugin::{Episode, Message};
use site::Site;

fit::export!(Pages);
simulate::export!(Pages);

struct Pages;

impl fit::Guest for Pages {
    /// A mismatch adds nothing: its real result is among the episodes, and outvotes or blocks the wrong one.
    fn fit(episodes: Vec<Episode>, _: Vec<Mismatch>) -> Result<Vec<u8>, String> {
        learn::site(&episodes).map_or(Ok(Vec::new()), |site| site.write().map_err(|error| error.to_string()))
    }
}

impl simulate::Guest for Pages {
    /// Other worlds may have answered some steps, so the browser is followed through the conversation.
    fn simulate(world: Vec<u8>, scene: Scene, action: Message) -> Result<Outcome, String> {
        if action.tool_calls.is_empty() {
            return Ok(Outcome::Unknown("it plays no user".into()));
        }
        let site = Site::read(world).ok_or("the world is not one of mine")?;
        let (planted, earlier) = (conversation(scene.planted), conversation(scene.earlier));
        let (planted, _) = browser::follow(&planted, &site.tools);
        let (_, mut browser) = browser::follow(&earlier, &site.tools);
        let mut messages = Vec::new();
        for call in &action.tool_calls {
            match site.answer(&mut browser, &planted, call) {
                Ok(result) => messages.push(result),
                Err(why) => return Ok(Outcome::Unknown(format!("{}: {why}", call.name))),
            }
        }
        Ok(Outcome::Reply(Answer { messages, state: browser.state() }))
    }
}

fn conversation(messages: Vec<Message>) -> Episode {
    let (id, agent, tools, rules, replies, feedback) = Default::default();
    Episode { id, agent, tools, rules, messages, replies, feedback }
}

#[cfg(test)]
mod tests;
