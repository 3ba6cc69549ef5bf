//! What an agent is made of, as its team changes it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{PreambleId, Time, VersionId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub id: VersionId,
    pub agent: String,
    /// Counts from 1 within the agent.
    pub number: u32,
    pub since: Time,
    /// How it differs from the one before.
    pub change: String,
    /// Whether it rests on too few episodes to tell the template from what is filled in.
    pub is_provisional: bool,
    /// What all its episodes share.
    pub parts: BTreeSet<Part>,
    /// A recent preamble with those parts, since they hold no text.
    pub exemplar: PreambleId,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Model {
        upstream: Option<String>,
        name: String,
    },
    Tool {
        name: String,
        digest: u64,
    },
    /// The digest of one of the system prompt's.
    Sentence(u64),
}
