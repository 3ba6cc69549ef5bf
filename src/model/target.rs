//! What learns on its own.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Api;

pub const DEFAULT_AGENT: &str = "default";

/// One agent's use of one base model. Each learns on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Target {
    pub agent: String,
    /// None for the default upstream.
    pub upstream: Option<String>,
    pub model: String,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.model)?;
        if let Some(upstream) = &self.upstream {
            write!(formatter, " at {upstream}")?;
        }
        if self.agent != DEFAULT_AGENT {
            write!(formatter, " for {}", self.agent)?;
        }
        Ok(())
    }
}

/// Of a target's last call that succeeded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetApi {
    pub target: Target,
    pub api: Api,
}

/// A target whose server had no route for adapters, when `outrigger learn` last tried it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClosedTarget {
    pub target: Target,
}
