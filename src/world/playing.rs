//! Who answers a reply: the operator's sandbox, the learnt worlds, or a simulated user.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::sandbox::Sandboxes;
use crate::config::Config;
use crate::model::*;
use crate::plugin::{Plugin, Scene, Session, Simulated, tool_names};
use crate::store::{self, Store, StoreError};
use crate::sync::lock;

pub const NO_WORLD: &str = "the agent has no world; `outrigger run simulate` learns one";

#[derive(Debug, thiserror::Error)]
pub enum WorldError {
    /// The same question may be answered later.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Worlds {
    store: Store,
    config: Arc<Config>,
    sandboxes: Sandboxes,
    /// By agent and plugin.
    contents: Mutex<BTreeMap<(String, String), WorldContent>>,
}

impl Worlds {
    pub fn new(store: Store, config: Arc<Config>) -> Self {
        Self { store, sandboxes: Sandboxes::new(config.clone()), config, contents: Mutex::default() }
    }

    /// Ends the rollout's session with its sandbox, if it has one.
    pub async fn close(&self, rollout: &mut Rollout) {
        self.sandboxes.close(rollout).await;
    }

    /// Adds the answer to the rollout's last reply, and says if that ends it.
    pub async fn answer(
        &self,
        session: &Session<'_>,
        task: &Task,
        rollout: &mut Rollout,
    ) -> Result<Option<RolloutEnding>, WorldError> {
        let calls_tools = rollout.transcript.last().is_some_and(|reply| !reply.tool_calls.is_empty());
        let simulated = match rollout.conditions.sandbox.clone().filter(|_| calls_tools) {
            Some(sandbox) => {
                let answer = self.sandboxes.ask(&sandbox, task, rollout).await;
                answer.map_err(|error| WorldError::Unavailable(format!("{error:#}")))?
            }
            None => self.ask_plugins(session, task, rollout).await?,
        };
        Ok(match simulated {
            Simulated::Answer { messages, state, done } => {
                rollout.transcript.extend(messages);
                if calls_tools {
                    rollout.state = Some(state);
                }
                done.then_some(RolloutEnding::Done)
            }
            Simulated::Unknown(reason) => Some(RolloutEnding::LeftTheWorld { reason }),
        })
    }

    /// A digest of all that answers the task, and of the limits.
    pub fn setup(&self, session: &Session, task: &Task, conditions: &Conditions) -> store::Result<String> {
        if !task.needs_world() {
            return Ok(String::new());
        }
        let agent = &task.setup.agent;
        let limits = &self.config.rollouts;
        let sandbox = conditions.sandbox.as_ref().and_then(|name| self.config.sandboxes.get(name));
        let worlds = self.store.worlds_of(agent)?.into_iter().filter(|_| sandbox.is_none());
        let worlds: Vec<_> = worlds.map(|world| (world.id, world.tools)).collect();
        let users = session.simulators().filter(|plugin| task.user.is_some() && !plugin.fits_worlds());
        let users: Vec<_> = users.map(|plugin| session.setup_with_models(plugin)).collect();
        Ok(digest(&(
            users,
            sandbox,
            worlds,
            self.config.simulate.min_fidelity.0,
            limits.max_turns,
            limits.max_tokens,
        )))
    }

    /// The first answer that a plugin gives.
    async fn ask_plugins(
        &self,
        session: &Session<'_>,
        task: &Task,
        rollout: &mut Rollout,
    ) -> Result<Simulated, WorldError> {
        let transcript = Transcript::of_rollout(task, rollout);
        let turn = transcript.messages.len() - 1;
        let seed = rollout.conditions.seed ^ (turn as u64).reverse_bits();
        let scene = Scene { transcript: &transcript, turn, task: Some(task), seed };
        let calls = &transcript.messages[turn].tool_calls;
        let worlds = self.store.worlds_of(&task.setup.agent)?;
        let mut reasons = Vec::new();
        for plugin in session.simulators() {
            let name = &plugin.reference.name;
            let content = match worlds.iter().find(|world| world.plugin == plugin.reference) {
                Some(world) if let Some(call) = self.first_untrusted(world, calls) => {
                    reasons.push(format!("{name}: {} is below simulate.min_fidelity", call.function.name));
                    continue;
                }
                Some(world) => Some(self.content(plugin, world)?),
                None if calls.is_empty() && !plugin.fits_worlds() => None,
                None => continue,
            };
            let state = rollout.world_states.get(name).map_or("", String::as_str);
            let simulated = session.simulate(plugin, content.as_ref(), state, scene).await;
            match simulated.map_err(|error| WorldError::Unavailable(error.to_string()))? {
                Simulated::Unknown(why) => reasons.push(format!("{name}: {why}")),
                Simulated::Answer { messages, state, done } => {
                    rollout.world_states.insert(name.clone(), state.clone());
                    return Ok(Simulated::Answer { messages, state, done });
                }
            }
        }
        if let Some(messages) = refuse_unknown_tools(task, calls) {
            return Ok(Simulated::Answer {
                messages,
                state: rollout.state.clone().unwrap_or_default(),
                done: false,
            });
        }
        Ok(Simulated::Unknown(match (reasons.is_empty(), calls.is_empty()) {
            (true, true) => "no plugin plays the user; enable `persona`".into(),
            (true, false) => NO_WORLD.into(),
            (false, _) => reasons.join("; "),
        }))
    }

    fn first_untrusted<'a>(&self, world: &World, calls: &'a [ToolCall]) -> Option<&'a ToolCall> {
        calls.iter().find(|call| world.falls_short(&call.function.name, self.config.simulate.min_fidelity.0))
    }

    /// A world is large, and is asked at each step.
    fn content(&self, plugin: &Plugin, world: &World) -> store::Result<WorldContent> {
        let key = (world.agent.clone(), plugin.reference.name.clone());
        let mut contents = lock(&self.contents);
        if contents.get(&key).is_none_or(|content| content.id != world.id) {
            contents.insert(key.clone(), self.store.require(&world.id)?);
        }
        Ok(contents[&key].clone())
    }
}

/// Any harness answers a tool that it never offered with an error, so no world is needed for that.
fn refuse_unknown_tools(task: &Task, calls: &[ToolCall]) -> Option<Vec<Message>> {
    let offered = tool_names(&task.tools, &task.opening);
    let refuse = |ToolCall { id, function, .. }: &ToolCall| {
        let error = format!("Error: there is no tool named {:?}.", function.name);
        (!offered.contains(&function.name)).then(|| Message::result(Some(id.clone()), error, true))
    };
    calls.iter().map(refuse).collect::<Option<_>>().filter(|_| !offered.is_empty() && !calls.is_empty())
}
