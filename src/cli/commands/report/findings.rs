//! What the report found in the logs.

use serde::{Deserialize, Serialize};

use crate::model::Estimate;
use crate::rubric::Excerpt;
use crate::status::Status;

pub struct Findings {
    pub status: Status,
    pub refused_lines: usize,
    /// What came of each judge, if the config has any.
    pub judges: Option<String>,
    /// The most widespread first.
    pub modes: Vec<Mode>,
}

#[derive(Serialize, Deserialize)]
pub struct Mode {
    pub id: String,
    pub name: String,
    pub summary: String,
    pub fix: String,
    pub episodes: usize,
    pub sources: usize,
    pub rate: Option<Estimate>,
    pub rubric: Option<String>,
    #[serde(default)]
    pub criteria: Vec<String>,
    #[serde(default)]
    pub excerpts: Vec<Excerpt>,
}
