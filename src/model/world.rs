//! What answers the agent in place of its tools, and how true it is to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{EpisodeId, Estimate, PluginRef, Time, WorldId};

/// A world's answer may quote any episode that it was fitted on. So every answer is filed under this
/// name, and erased with any episode.
pub const WORLDS_ANSWERS: &str = "answers-of-worlds";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct World {
    /// From its plugin and its content.
    pub id: WorldId,
    pub agent: String,
    pub plugin: PluginRef,
    pub created_at: Time,
    /// All on the training side.
    pub fitted_on: Vec<EpisodeId>,
    /// Whether a model gives its answers.
    pub asks_a_model: bool,
    /// A digest of all that it was fitted on and measured with.
    pub inputs: String,
    /// On the held-out calls that no world before it answers. No plugin is shown it.
    pub fidelity: Fidelity,
    /// The same, for each tool.
    pub tools: BTreeMap<String, Fidelity>,
}

impl World {
    /// Whether it is known to answer this tool wrongly too often. A model answers whatever it is asked,
    /// so it must be known to answer well.
    pub fn falls_short(&self, tool: &str, min_fidelity: f64) -> bool {
        let share = self.tools.get(tool).and_then(|it| it.share).map(|share| share.value);
        share.unwrap_or(f64::from(!self.asks_a_model)) < min_fidelity
    }
}

/// How a world answered real calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fidelity {
    pub calls: usize,
    pub answered: usize,
    /// Answered as the real tool did.
    pub matched: usize,
    /// Of those answered. Its interval counts each split key once. None if it answered none.
    pub share: Option<Estimate>,
}

/// What a plugin's `fit` gave. It is kept apart, since it can be large.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorldContent {
    pub id: WorldId,
    pub bytes: Blob,
}

/// Bytes that are written as hex.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Blob(pub Arc<[u8]>);

impl From<Blob> for String {
    fn from(blob: Blob) -> Self {
        hex::encode(blob.0)
    }
}

impl TryFrom<String> for Blob {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(hex::decode(text)?.into()))
    }
}
