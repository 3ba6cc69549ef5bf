//! Single rules that are added to the agent's system prompt.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::TaskId;

const HEADING: &str = "Follow these rules too:";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlaybookRule {
    /// One line.
    pub text: String,
    /// The training tasks that it was written for.
    #[serde(default)]
    pub lessons: Vec<TaskId>,
    /// As the worker last measured it.
    #[serde(default)]
    pub effect: Option<RuleEffect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleEffect {
    /// In mean reward over a batch, from -1 to 1.
    pub gain: f64,
    /// How many were played with it and without it.
    pub tasks: u32,
}

/// As Markdown. Empty with no rules.
pub fn playbook_text<'a>(rules: impl IntoIterator<Item = &'a PlaybookRule>) -> String {
    let lines: String = rules.into_iter().map(|rule| format!("\n- {}", rule.text)).collect();
    if lines.is_empty() { lines } else { format!("{HEADING}{lines}") }
}
