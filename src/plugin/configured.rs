//! One plugin: a component, with what the config allows it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::config::Grant;
use crate::llm::Allowance;
use crate::model::{Export, PluginRef};

#[derive(Clone)]
pub struct Plugin {
    pub reference: PluginRef,
    /// A digest of the component and its capabilities.
    pub setup: String,
    /// Whether it can find nothing in an episode that has no standing rule.
    pub needs_rules: bool,
    /// Whether it makes no task of an episode unless it has a model, and so need not be called.
    pub reads_episodes_by_model: bool,
    pub(super) origin: Origin,
    pub(super) exports: Vec<Export>,
    pub(super) capabilities: Capabilities,
    pub(super) allowance: Allowance,
    pub(super) is_enabled: bool,
    /// Why it cannot be loaded. Its exports are then unknown.
    pub(super) fault: Option<String>,
}

impl Plugin {
    /// Whether it learns a world. One that only simulates plays users.
    pub fn fits_worlds(&self) -> bool {
        self.exports.contains(&Export::Fit)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    BuiltIn,
    Added,
    Config,
}

/// What the config allows a plugin, and tells it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Capabilities {
    pub grants: BTreeSet<Grant>,
    pub roles: BTreeSet<String>,
    /// Empty unless they are granted.
    pub settings: BTreeMap<String, String>,
}
