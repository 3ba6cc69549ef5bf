//! A small library's tools, written out here, are the real thing that the world is compared with.

mod answers;
mod library;
mod rules;

use outrigger_plugin::fit::Guest as _;
use outrigger_plugin::simulate::{Guest as _, Outcome};
use outrigger_plugin::testing::{episode, message};
use outrigger_plugin::{Episode, Message};

use crate::Mimic;

fn script(lines: &[String]) -> Episode {
    episode(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

fn fit(episodes: Vec<Episode>) -> Vec<u8> {
    Mimic::fit(episodes, Vec::new()).unwrap()
}

/// The result's text, or none if the world does not know.
fn ask(world: &[u8], earlier: &[String], call: &str) -> Option<String> {
    let results = act(world, earlier, message(&format!("call: {call}")))?;
    assert_eq!(results.len(), 1);
    results.into_iter().next()
}

fn act(world: &[u8], earlier: &[String], action: Message) -> Option<Vec<String>> {
    match Mimic::simulate(world.into(), String::new(), script(earlier).messages, action).unwrap() {
        Outcome::Reply(answer) => Some(answer.messages.into_iter().map(|result| result.text).collect()),
        Outcome::Unknown(_) => None,
        Outcome::Done(_) => panic!("a tool call ends no task"),
    }
}
