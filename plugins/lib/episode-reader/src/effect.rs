//! What a tool is declared to do.

use outrigger_plugin::{Episode, Tool};
use serde_json::Value;

/// What the host's annotations in a tool's schema say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Effect {
    Reads,
    Changes,
    /// The episode that a task was made from looked something up with it.
    Planted,
    #[default]
    Unknown,
}

impl Effect {
    pub fn of(tool: &Tool) -> Self {
        if !["\"readOnly\"", "\"x-planted\""].iter().any(|key| tool.parameters.contains(key)) {
            return Self::Unknown;
        }
        let schema: Value = serde_json::from_str(&tool.parameters).unwrap_or_default();
        match schema["readOnly"].as_bool() {
            Some(true) => Self::Reads,
            Some(false) => Self::Changes,
            None if schema["x-planted"].is_array() => Self::Planted,
            None => Self::Unknown,
        }
    }

    pub fn of_name(episode: &Episode, name: &str) -> Self {
        episode.tools.iter().find(|tool| tool.name == name).map(Self::of).unwrap_or_default()
    }
}
