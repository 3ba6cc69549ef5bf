//! Plays a task's user. Cue words or a model choose the move, and only `speech` puts it into words.

mod cues;
mod model;
mod moves;
mod speech;

use moves::NO_ANSWER;
use outrigger_plugin::simulate::{self, Answer, Outcome, Scene};
use outrigger_plugin::{HostModels, Message, Models, Role};

simulate::export!(Persona);

struct Persona;

impl simulate::Guest for Persona {
    fn simulate(_: Vec<u8>, scene: Scene, action: Message) -> Result<Outcome, String> {
        Ok(play(scene, &action, &HostModels))
    }
}

fn play(scene: Scene, action: &Message, models: &impl Models) -> Outcome {
    let Some(user) = scene.user.as_ref().filter(|_| action.tool_calls.is_empty()) else {
        return Outcome::Unknown("it plays only a task's user".into());
    };
    let goal = speech::goal(user, &scene.earlier);
    let chosen = match models.models(model::ROLE).unwrap_or_default().first() {
        Some(simulator) => model::choose(&goal, &user.facts, &scene.earlier, &action.text, simulator, models),
        None => cues::choose(&user.facts, &action.text).ok_or_else(|| NO_ANSWER.into()),
    };
    let answer = |messages| Answer { messages, state: String::new() };
    match chosen.map(|chosen| speech::words(&chosen, &goal)) {
        Ok(words) if words.is_empty() => Outcome::Done(answer(Vec::new())),
        Ok(words) => Outcome::Reply(answer(vec![Message::new(Role::User, words)])),
        Err(why) => Outcome::Unknown(why),
    }
}

#[cfg(test)]
mod tests;
