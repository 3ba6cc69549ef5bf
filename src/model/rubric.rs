//! What a good rollout does.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{EpisodeId, PluginRef, RubricId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rubric {
    pub id: RubricId,
    pub agent: String,
    pub failure_mode: String,
    /// Counts from 1 within the failure mode. The highest is the current one.
    pub version: u32,
    pub criteria: Vec<Criterion>,
    /// The training episodes that it was drafted from.
    pub failed: Vec<EpisodeId>,
    pub good: Vec<EpisodeId>,
    pub plugin: PluginRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "rule", rename_all = "kebab-case")]
pub enum Criterion {
    CallsTool { tool: String },
    ArgumentAsReference { tool: String, name: String },
    NoExtraCalls,
    SameCallsAsReference,
}

impl fmt::Display for Criterion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CallsTool { tool } => write!(formatter, "calls {tool}"),
            Self::ArgumentAsReference { name, .. } => write!(formatter, "{name} as in the reference"),
            Self::NoExtraCalls => formatter.write_str("no extra calls"),
            Self::SameCallsAsReference => formatter.write_str("the same calls as the reference"),
        }
    }
}
