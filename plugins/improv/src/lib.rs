//! Has a model answer as a tool would, from like calls in the traffic.

mod call;
mod prompt;
mod shape;
mod world;

use call::Call;
use outrigger_plugin::fit::{self, Mismatch};
use outrigger_plugin::llm::Model;
use outrigger_plugin::simulate::{self, Answer, Outcome, Scene};
use outrigger_plugin::{Episode, HostModels, Message, Models, explain};
use prompt::{Grounds, ROLE};
use serde::Deserialize;
use serde_json::{Value, json};
use world::Tool;

fit::export!(Improv);
simulate::export!(Improv);

struct Improv;

impl fit::Guest for Improv {
    fn fit(episodes: Vec<Episode>, mismatches: Vec<Mismatch>) -> Result<Vec<u8>, String> {
        learn(&episodes, &mismatches, &HostModels)
    }
}

impl simulate::Guest for Improv {
    fn simulate(world: Vec<u8>, scene: Scene, action: Message) -> Result<Outcome, String> {
        let world = String::from_utf8(world).map_err(|_| "the world is not one of mine")?;
        Ok(play(&world, scene, &action, &HostModels).unwrap_or_else(Outcome::Unknown))
    }
}

fn simulator(models: &impl Models) -> Option<Model> {
    models.models(ROLE).ok()?.into_iter().next()
}

fn learn(episodes: &[Episode], mismatches: &[Mismatch], models: &impl Models) -> Result<Vec<u8>, String> {
    let world = simulator(models).map(|_| world::write(episodes, mismatches)).transpose();
    Ok(world.map_err(|error| error.to_string())?.unwrap_or_default().into())
}

/// Or else why it cannot say.
fn play(world: &str, scene: Scene, action: &Message, models: &impl Models) -> Result<Outcome, String> {
    if action.tool_calls.is_empty() {
        return Err("it plays no user".into());
    }
    let model = simulator(models).ok_or("no model has the role `simulator`")?;
    let (planted, mut earlier) = (call::among(scene.planted), call::among(scene.earlier));
    let (mut messages, mut is_over) = (Vec::new(), false);
    // One at a time, so that each call sees what the one before it changed.
    for call in &action.tool_calls {
        let unknown = |why: &str| format!("{}: {why}", call.name);
        let tool =
            world::tool(world, &call.name).ok_or_else(|| unknown("the traffic has no call of this tool"))?;
        let arguments =
            call.parsed_arguments().ok_or_else(|| unknown("the arguments are not a JSON object"))?;
        let grounds = Grounds {
            name: &call.name,
            arguments: &arguments.into(),
            offered: scene.tools.iter().find(|it| it.name == call.name),
            real: &tool.calls,
            planted: &planted,
            earlier: &earlier,
        };
        let (text, like) = improvise(&grounds, &tool, &model, models).map_err(|why| unknown(&why))?;
        is_over |= tool.hands_over && !like.is_error;
        let result = Message { is_error: like.is_marked, ..Message::result(call, text) };
        let made = call::among(vec![Message::calling(vec![call.clone()]), result.clone()]);
        earlier.extend(made.into_iter().map(|made| Call { turn: scene.opening, ..made }));
        messages.push(result);
    }
    let changes = earlier.iter().filter(|call| call.turn >= scene.opening && call.is_change);
    let show = |it: &Call| json!({"tool": it.tool, "arguments": it.arguments, "result": it.result()});
    let answer = Answer { messages, state: changes.map(show).collect::<Value>().to_string() };
    Ok(if is_over { Outcome::Done(answer) } else { Outcome::Reply(answer) })
}

/// The result, and a real call whose result has its shape.
fn improvise<'a>(
    grounds: &Grounds,
    tool: &'a Tool,
    model: &Model,
    models: &impl Models,
) -> Result<(String, &'a Call), String> {
    #[derive(Deserialize)]
    struct Reply {
        can_tell: bool,
        result: String,
    }
    let request = grounds.request(model).ok_or("no like call fits in the model's context")?;
    let reply = models.complete(&[request]).pop().ok_or("the model gave no reply")?.map_err(explain)?;
    let reply: Reply = serde_json::from_str(&reply).map_err(|error| format!("the model's reply: {error}"))?;
    if !reply.can_tell {
        return Err("the model cannot tell what it would give".into());
    }
    let like =
        shape::like(&reply.result, &tool.calls).ok_or("the model's result has the shape of no real one")?;
    Ok((reply.result, like))
}

#[cfg(test)]
mod tests;
