//! Where rollouts are sampled and played, and what they may spend.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Adapters, Money, Prices, Upstream, count};
use crate::model::DEFAULT_AGENT;

table! {
    Rollouts {
        api_key_env: Option<String> = None,
        server: Option<RolloutServer> = None,
        concurrency: NonZeroUsize = count(8),
        #[serde(with = "humantime_serde")]
        timeout: Duration = Duration::from_mins(5),
        max_turns: NonZeroUsize = count(30),
        max_tokens: u64 = 32_000,
        daily_tokens: u64 = 2_000_000,
        daily_cost: Option<Money> = None,
        input_price: Option<Money> = None,
        output_price: Option<Money> = None,
    }
}

impl Rollouts {
    pub fn prices(&self) -> Prices {
        Prices { input: self.input_price, output: self.output_price }
    }
}

/// A model server for rollouts alone.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RolloutServer {
    pub url: Upstream,
    pub api_key_env: Option<String>,
    pub adapters: Option<Adapters>,
}

/// The operator's own copy of one agent's tools.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sandbox {
    pub url: Url,
    #[serde(default)]
    pub protocol: SandboxProtocol,
    pub api_key_env: Option<String>,
    #[serde(default = "default_agent")]
    pub agent: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxProtocol {
    #[default]
    Http,
    Mcp,
}

/// A command that runs the operator's own agent on one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub command: Vec<String>,
    #[serde(with = "humantime_serde", default = "default_time_limit")]
    pub time_limit: Duration,
    /// The names of the variables that it inherits, besides `PATH`.
    #[serde(default)]
    pub pass_env: Vec<String>,
    #[serde(default = "default_agent")]
    pub agent: String,
    /// Whether the gate runs its agent's tasks with it.
    #[serde(default)]
    pub gates: bool,
}

pub(super) fn default_agent() -> String {
    DEFAULT_AGENT.into()
}

fn default_time_limit() -> Duration {
    Duration::from_mins(10)
}
