//! Plugins, as the store knows them, and what their calls to models cost.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PluginRef {
    pub name: String,
    /// The SHA-256 of the component.
    pub hash: String,
}

/// An interface of the contract that a plugin can implement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Mine,
    Group,
    Draft,
    Fit,
    Synthesize,
    Calibrate,
    Score,
    Simulate,
    Cheat,
    Verify,
}

impl Export {
    pub const ALL: [Self; 10] = [
        Self::Mine,
        Self::Group,
        Self::Draft,
        Self::Fit,
        Self::Synthesize,
        Self::Calibrate,
        Self::Score,
        Self::Simulate,
        Self::Cheat,
        Self::Verify,
    ];
}

impl fmt::Display for Export {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A plugin that `plugin add` copied into the data folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Added {
    pub plugin: PluginRef,
    pub exports: Vec<Export>,
    pub at: Time,
}

/// A plugin that kept failing, and is not called for a while.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetAside {
    pub name: String,
    /// A digest of the plugin and its config. A change to either brings it back.
    pub setup: String,
    pub reason: String,
    /// The episodes and users of the call that `reason` may quote.
    pub about: Vec<String>,
    pub until: Time,
}

/// One plugin's part in one run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub calls: usize,
    pub failures: usize,
    /// Inside the sandbox, waiting for models included.
    pub seconds: f64,
}

/// The name under which rollouts' spend is kept. No plugin can have it.
pub const ROLLOUTS: &str = "(rollouts)";

/// What one plugin's calls to models, or all rollouts, took on one day, in UTC.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spend {
    pub day: chrono::NaiveDate,
    pub plugin: String,
    #[serde(flatten)]
    pub charge: Charge,
    /// What the last request that a budget refused would have taken.
    pub refused: Option<Charge>,
}

/// What some calls to models took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Charge {
    pub calls: u64,
    pub tokens: u64,
    /// Of the models that have prices.
    pub cost: f64,
}

impl Charge {
    pub fn plus(self, other: Self) -> Self {
        let calls = self.calls + other.calls;
        let tokens = self.tokens.saturating_add(other.tokens);
        Self { calls, tokens, cost: self.cost + other.cost }
    }

    pub fn less(self, other: Self) -> Self {
        let calls = self.calls.saturating_sub(other.calls);
        let tokens = self.tokens.saturating_sub(other.tokens);
        Self { calls, tokens, cost: (self.cost - other.cost).max(0.0) }
    }
}

impl std::iter::Sum for Charge {
    fn sum<I: Iterator<Item = Self>>(charges: I) -> Self {
        charges.fold(Self::default(), Self::plus)
    }
}

/// A model's reply to a plugin, kept so that it is paid for once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cached {
    /// A digest of the model and the request.
    pub key: String,
    pub reply: String,
    /// The ids of the episodes, users, modes and rubrics that the plugin had seen.
    pub about: Vec<String>,
    pub at: Time,
}

/// A plugin looked up other episodes while it worked, so what it made may quote them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LookUps {
    /// The ids of what it was given.
    pub about: Vec<String>,
    /// Those of the episodes and the users that it looked up.
    pub read: std::collections::BTreeSet<String>,
}
