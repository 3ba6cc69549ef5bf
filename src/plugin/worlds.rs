//! `fit` and `simulate`. A world is large and is asked often, so a journal holds it only once.

use serde::{Deserialize, Serialize};
use wasmtime::component::{Instance, InstancePre};

use super::bindings::exports::outrigger::plugin::{fit, simulate};
use super::convert::{self, Source};
use super::functions::{Checked, Function, expect};
use super::host::Host;
use super::sandbox::Store;
use super::session::{Matter, PluginError};
use super::{Plugin, Session, wit};
use crate::model::{Blob, EpisodeId, Export, Id, Message, WorldContent, WorldId, sha256};

/// A world's answer may quote any episode that it was fitted on. So every answer is filed under this
/// name, and erased with any episode.
pub const WORLDS_ANSWERS: &str = "answers-of-worlds";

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
    pub world: WorldId,
    #[serde(skip)]
    pub content: Blob,
    state: String,
    earlier: Vec<wit::Message>,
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
        episodes: &[&Source],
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
        let bytes = self.call(plugin, &input, Matter::new(&episodes[0].transcript.episode, about)).await.0?;
        Ok(WorldContent { id: world_id(&plugin.reference.hash, &bytes), bytes })
    }

    /// What the world answers to the message at `turn`, given the real ones before it. None if it gives
    /// no answer. `state` is moved on.
    pub async fn simulate(
        &self,
        plugin: &Plugin,
        world: &WorldContent,
        state: &mut String,
        source: &Source,
        turn: usize,
    ) -> Result<Option<Vec<Message>>, PluginError> {
        let transcript = &source.transcript;
        let input = Simulate {
            world: world.id.clone(),
            content: world.bytes.clone(),
            state: state.clone(),
            earlier: transcript.messages[..turn].iter().map(Into::into).collect(),
            action: (&transcript.messages[turn]).into(),
        };
        let matter = Matter::new(&transcript.episode, transcript.about().chain([WORLDS_ANSWERS.into()]));
        let simulate::Outcome::Reply(answer) = self.call(plugin, &input, matter).await.0? else {
            return Ok(None);
        };
        *state = answer.state;
        Ok(Some(answer.messages.into_iter().map(convert::answer).collect()))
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
        exported.call_simulate(store, &self.content.0, &self.state, &self.earlier, &self.action).await
    }

    fn check(&self, outcome: &simulate::Outcome) -> Checked {
        let simulate::Outcome::Reply(simulate::Answer { messages, .. }) = outcome else { return Ok(()) };
        let is_worlds = |message: &wit::Message| matches!(message.role, wit::Role::Tool | wit::Role::User);
        expect(messages.iter().all(is_worlds), || "a world may speak only as a tool or as the user".into())?;
        let results = messages.iter().take_while(|message| message.role == wit::Role::Tool);
        let called = self.action.tool_calls.iter().map(|call| Some(&call.id));
        expect(results.map(|result| result.tool_call_id.as_ref()).eq(called), || {
            "an answer must start with one result for each tool call, in order, each with its id".into()
        })
    }
}
