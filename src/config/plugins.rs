//! Plugins' limits and grants, and the models that they may ask.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Upstream, count};
use crate::model::Charge;
use crate::wire::Protocol;

table! {
    Plugins {
        #[serde(with = "humantime_serde")]
        time_limit: Duration = Duration::from_secs(10),
        #[serde(with = "humantime_serde")]
        wait_limit: Duration = Duration::from_mins(10),
        memory_limit_mib: NonZeroUsize = count(256),
        output_limit_mib: NonZeroUsize = count(16),
        log_limit_kib: NonZeroUsize = count(64),
    }
}

table! {
    Plugin {
        enabled: bool = true,
        path: Option<PathBuf> = None,
        sha256: Option<String> = None,
        /// None for the default, which is nothing unless the plugin is built in.
        grants: Option<BTreeSet<Grant>> = None,
        roles: Option<BTreeSet<String>> = None,
        settings: BTreeMap<String, toml::Value> = BTreeMap::new(),
        daily_tokens: u64 = 2_000_000,
        daily_cost: Option<Money> = None,
    }
}

table! {
    Llm {
        daily_tokens: u64 = 5_000_000,
        daily_cost: Option<Money> = None,
        concurrency: NonZeroUsize = count(8),
        #[serde(with = "humantime_serde")]
        timeout: Duration = Duration::from_mins(2),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grant {
    Log,
    Settings,
    Episodes,
}

impl std::fmt::Display for Grant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub url: Upstream,
    #[serde(default)]
    pub protocol: ModelProtocol,
    pub model: String,
    pub api_key_env: Option<String>,
    #[serde(default)]
    pub roles: BTreeSet<String>,
    pub reasoning_effort: Option<String>,
    /// What a model that reasons may write beyond a request's own limit.
    #[serde(default = "default_reasoning_tokens")]
    pub reasoning_tokens: u32,
    /// Fields for every request but those for embeddings, under the protocol's own names.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
    #[serde(default = "default_context_tokens")]
    pub context_tokens: u32,
    /// For a million tokens.
    pub input_price: Option<Money>,
    pub output_price: Option<Money>,
}

impl Model {
    /// What makes it this model and no other.
    pub fn identity(&self) -> impl Serialize + use<> {
        let mut identity = vec![json!(self.url), json!(self.protocol), json!(self.model)];
        if self.reasoning_effort.is_some() || !self.extra_body.is_empty() {
            identity.push(json!([self.reasoning_effort, self.extra_body]));
        }
        identity
    }

    /// With every other setting at its default.
    pub fn at(url: Upstream, model: String) -> Self {
        Self::deserialize(json!({"url": url, "model": model})).expect("no other key is required")
    }

    pub fn prices(&self) -> Prices {
        Prices { input: self.input_price, output: self.output_price }
    }
}

/// For a million tokens.
#[derive(Clone, Copy, Default)]
pub struct Prices {
    pub input: Option<Money>,
    pub output: Option<Money>,
}

impl Prices {
    pub fn are_known(self) -> bool {
        self.input.or(self.output).is_some()
    }

    /// Of one call.
    pub fn charge(self, input_tokens: u64, output_tokens: u64) -> Charge {
        let cost =
            |price: Option<Money>, tokens: u64| price.map_or(0.0, |price| price.0 * tokens as f64 / 1e6);
        Charge {
            calls: 1,
            tokens: input_tokens.saturating_add(output_tokens),
            cost: cost(self.input, input_tokens) + cost(self.output, output_tokens),
        }
    }
}

fn default_reasoning_tokens() -> u32 {
    16_000
}

fn default_context_tokens() -> u32 {
    32_000
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelProtocol {
    #[default]
    OpenAi,
    Responses,
    Anthropic,
}

impl From<ModelProtocol> for Protocol {
    fn from(protocol: ModelProtocol) -> Self {
        match protocol {
            ModelProtocol::OpenAi => Self::Chat,
            ModelProtocol::Responses => Self::Responses,
            ModelProtocol::Anthropic => Self::Messages,
        }
    }
}

/// An amount in whatever currency the prices are in.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Money(pub f64);

impl TryFrom<f64> for Money {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        (amount.is_finite() && amount >= 0.0)
            .then_some(Self(amount))
            .ok_or(format!("{amount} is not an amount of money; give 0 or more"))
    }
}

/// Says so if `name` cannot be a plugin's.
pub fn check_plugin_name(name: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    ((1..=64).contains(&name.len()) && name.bytes().all(is_plain))
        .then_some(())
        .ok_or(format!("{name:?} cannot name a plugin; use 1 to 64 lower-case letters, digits and hyphens"))
}
