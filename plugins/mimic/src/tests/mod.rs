//! A small library's tools, written out here, are the real thing that the world is compared with.

mod answers;
mod library;
mod rules;
mod tasks;

use outrigger_plugin::fit::Guest as _;
use outrigger_plugin::simulate::{Guest as _, Outcome, Scene};
use outrigger_plugin::testing::{episode, message};
use outrigger_plugin::{Episode, Message};

use crate::Mimic;

fn script(lines: &[String]) -> Episode {
    episode(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

fn fit(episodes: Vec<Episode>) -> Vec<u8> {
    Mimic::fit(episodes, Vec::new()).unwrap()
}

fn scene(planted: &[String], earlier: &[String], opening: usize) -> Scene {
    let [planted, earlier] = [planted, earlier].map(|lines| script(lines).messages);
    Scene { tools: Vec::new(), planted, earlier, opening: opening as u32, state: String::new(), user: None }
}

fn lines(calls: &[(&str, &str)]) -> Vec<String> {
    calls.iter().flat_map(|(call, result)| [format!("call: {call}"), format!("tool: {result}")]).collect()
}

/// The result's text, or none if the world does not know.
fn ask(world: &[u8], earlier: &[String], call: &str) -> Option<String> {
    let results = act(world, earlier, message(&format!("call: {call}")))?;
    assert_eq!(results.len(), 1);
    results.into_iter().next()
}

fn act(world: &[u8], earlier: &[String], action: Message) -> Option<Vec<String>> {
    match Mimic::simulate(world.into(), scene(&[], earlier, 0), action).unwrap() {
        Outcome::Reply(answer) | Outcome::Done(answer) => {
            Some(answer.messages.into_iter().map(|result| result.text).collect())
        }
        Outcome::Unknown(_) => None,
    }
}
