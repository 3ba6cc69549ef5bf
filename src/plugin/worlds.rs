//! `fit` and `simulate`. A world is large and is asked often, so a journal holds it only once.

use serde::{Deserialize, Serialize};
use wasmtime::component::{Instance, InstancePre};

use super::bindings::exports::outrigger::plugin::{fit, simulate};
use super::convert::{self, EpisodeInput};
use super::functions::{Checked, Function, expect};
use super::host::Host;
use super::sandbox::Store;
use super::session::{CallTopic, PluginError};
use super::tool::tools;
use super::{Plugin, Session, wit};
use crate::model::{
    Blob, EpisodeId, Export, Id, Message, Task, Transcript, WORLDS_ANSWERS, WorldContent, WorldId, sha256,
};

/// A conversation up to an action, as a world is told of it.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub transcript: &'a Transcript,
    /// The action's.
    pub turn: usize,
    /// None for a real episode.
    pub task: Option<&'a Task>,
    pub seed: u64,
}

pub enum Simulated {
    Answer { messages: Vec<Message>, state: String, done: bool },
    Unknown(String),
}

/// A real action that a world answered wrongly.
pub struct Mismatch {
    pub episode: EpisodeId,
    pub turn: u32,
    pub simulated: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Fit {
    episodes: Vec<wit::Episode>,
    mismatches: Vec<fit::Mismatch>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Simulate {
    pub world: Option<WorldId>,
    #[serde(skip)]
    pub content: Blob,
    scene: simulate::Scene,
    action: wit::Message,
}

pub(super) fn world_id(plugin_hash: &str, content: &Blob) -> WorldId {
    WorldId::of(&(plugin_hash, sha256(&content.0)))
}

impl Session<'_> {
    /// The episodes are one agent's, and there is at least one.
    pub async fn fit(
        &self,
        plugin: &Plugin,
        episodes: &[&EpisodeInput],
        mismatches: &[Mismatch],
    ) -> Result<WorldContent, PluginError> {
        let convert = |Mismatch { episode, turn, simulated }: &Mismatch| fit::Mismatch {
            episode: episode.to_string(),
            turn: *turn,
            simulated: simulated.iter().map(Into::into).collect(),
        };
        let input = Fit {
            episodes: episodes.iter().copied().map(Into::into).collect(),
            mismatches: mismatches.iter().map(convert).collect(),
        };
        let about = episodes.iter().flat_map(|source| source.transcript.about());
        let bytes =
            self.call(plugin, &input, CallTopic::new(&episodes[0].transcript.episode, about)).await.0?;
        Ok(WorldContent { id: world_id(&plugin.reference.hash, &bytes), bytes })
    }

    /// The plugins that simulate, in the order in which they are asked.
    pub fn simulators(&self) -> impl Iterator<Item = &Plugin> {
        self.all_with(Export::Simulate).into_iter().rev()
    }

    pub async fn simulate(
        &self,
        plugin: &Plugin,
        world: Option<&WorldContent>,
        state: &str,
        Scene { transcript, turn, task, seed }: Scene<'_>,
    ) -> Result<Simulated, PluginError> {
        let scene = simulate::Scene {
            tools: tools(&transcript.tools, &transcript.messages),
            planted: task.map(|task| convert::messages(&task.planted)).unwrap_or_default(),
            earlier: convert::messages(&transcript.messages[..turn]),
            opening: task.map_or(0, |task| task.opening.len() as u32),
            state: state.into(),
            user: task.and_then(|task| task.user.as_ref()).map(Into::into),
        };
        let input = Simulate {
            world: world.map(|world| world.id.clone()),
            content: world.map(|world| world.bytes.clone()).unwrap_or_default(),
            scene,
            action: (&transcript.messages[turn]).into(),
        };
        let subject = task.map_or(transcript.episode.as_ref(), |task| task.id.as_ref());
        let topic = CallTopic::new(subject, transcript.about().chain([WORLDS_ANSWERS.into()]));
        let answer = |simulate::Answer { messages, state }, done| {
            let messages = messages.into_iter().map(convert::message).collect();
            Simulated::Answer { messages, state, done }
        };
        Ok(match self.call(plugin, &input, CallTopic { seed: Some(seed), ..topic }).await.0? {
            simulate::Outcome::Reply(given) => answer(given, false),
            simulate::Outcome::Done(given) => answer(given, true),
            simulate::Outcome::Unknown(why) => Simulated::Unknown(convert::clip(why)),
        })
    }
}

impl Function for Fit {
    const EXPORT: Export = Export::Fit;
    type Output = Blob;

    async fn call(
        &self,
        store: &mut Store,
        instance: &Instance,
        prepared: &InstancePre<Host>,
    ) -> wasmtime::Result<Result<Blob, String>> {
        let exported = fit::GuestIndices::new(prepared)?.load(&mut *store, instance)?;
        Ok(exported.call_fit(store, &self.episodes, &self.mismatches).await?.map(|bytes| Blob(bytes.into())))
    }

    fn check(&self, _: &Blob) -> Checked {
        Ok(())
    }
}

impl Function for Simulate {
    const EXPORT: Export = Export::Simulate;
    type Output = simulate::Outcome;

    async fn call(
        &self,
        store: &mut Store,
        instance: &Instance,
        prepared: &InstancePre<Host>,
    ) -> wasmtime::Result<Result<Self::Output, String>> {
        let exported = simulate::GuestIndices::new(prepared)?.load(&mut *store, instance)?;
        exported.call_simulate(store, &self.content.0, &self.scene, &self.action).await
    }

    fn check(&self, outcome: &simulate::Outcome) -> Checked {
        let messages = match outcome {
            simulate::Outcome::Reply(answer) if answer.messages.is_empty() => {
                return Err("a reply needs a message; give `done` to end the task".into());
            }
            simulate::Outcome::Reply(answer) | simulate::Outcome::Done(answer) => &answer.messages,
            simulate::Outcome::Unknown(_) => return Ok(()),
        };
        let is_worlds = |message: &wit::Message| matches!(message.role, wit::Role::Tool | wit::Role::User);
        expect(messages.iter().all(is_worlds), || "a world may speak only as a tool or as the user".into())?;
        let results = messages.iter().take_while(|message| message.role == wit::Role::Tool);
        let called = self.action.tool_calls.iter().map(|call| Some(&call.id));
        expect(results.map(|result| result.tool_call_id.as_ref()).eq(called), || {
            "an answer must start with one result for each tool call, in order, each with its id".into()
        })
    }
}
