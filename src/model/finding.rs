//! Evidence about one turn of an episode.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::PluginRef;

/// A finding of this weight, or of its opposite, settles its turn. A lighter one is only a hint.
pub const SETTLING_WEIGHT: f64 = 1.0;

/// Evidence that one turn went badly or well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub turn: u32,
    pub kind: String,
    /// Log-odds of failure: above zero for a failure, below zero for a success.
    pub weight: f64,
    pub quote: String,
    pub basis: Basis,
    /// What should have happened.
    pub advice: Option<String>,
    /// What outranks it and says otherwise. It then counts for nothing.
    pub overruled: Option<Basis>,
    pub plugin: PluginRef,
}

/// What a finding rests on, in rising rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Reaction,
    Conduct,
    Judge,
    Feedback,
    Rule,
    /// A person's word on the whole episode. No finding rests on it, but it overrules.
    Label,
}
