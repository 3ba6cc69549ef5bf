//! Failure modes, their rubrics, and the hacks that those paid.

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::conversion::{bodies, each, optional};
use crate::model::{
    self, Count, Criterion, EpisodeId, Estimate, FailureModeId, HackId, Message, PluginRef, RubricId,
    RubricStanding, RubricState, TaskId, Trend,
};
use crate::rubric::Excerpt;

bodies! {
    pub struct ModeFacts from model::FailureMode {
        /// Follows from the agent and the key.
        id: FailureModeId,
        agent: String,
        key: String,
        name: String,
        /// What happens, in a sentence. It may be empty, and so may the fix.
        summary: String,
        fix: String,
        plugin: PluginRef,
        #[serde(flatten)]
        extent: Extent = Into::into,
        note: String,
    }

    /// How common a mode is on the training side.
    pub struct Extent from model::Extent {
        episodes: usize,
        /// Split keys: users, or else episodes.
        sources: usize,
        /// The share of a source's episodes that show it, averaged over sources.
        rate: Option<Estimate>,
        trend: Option<Trend>,
        examples: Vec<EpisodeId>,
    }

    /// Its criteria never change. An edit or a redraft makes a new version.
    pub struct Rubric from model::Rubric {
        id: RubricId,
        agent: String,
        mode: FailureModeId,
        /// The mode's key and its name.
        mode_key: String,
        failure_mode: String,
        /// Counts from 1 within the failure mode.
        version: u32,
        created_at: DateTime<Utc>,
        criteria: Vec<Criterion>,
        state: RubricState,
        /// When a person last approved or retired it.
        decided_at: Option<DateTime<Utc>>,
        /// What undoing the last decision on it puts back. Null if there is none to undo.
        before_decision: Option<RubricStanding>,
        /// The training episodes that it was drafted from, and those that its criteria were tried on.
        drafted_from: Vec<EpisodeId>,
        tried_on: Vec<EpisodeId>,
        /// One for each criterion that was proposed, whether or not it was kept.
        trials: Vec<CriterionTest> = each,
        /// How the episodes that `audit` applied it to fared.
        audit: Count,
        /// Those of its criteria that were added to stop hacks. Later drafts keep them.
        remedies: Vec<Criterion>,
        red_team: Option<RedTeaming> = optional,
        /// Null if a person wrote it.
        plugin: Option<PluginRef>,
    }

    /// How a criterion fared on episodes that it was not drafted from.
    pub struct CriterionTest from model::CriterionTest {
        criterion: Criterion,
        on_failed: Count,
        on_good: Count,
        /// Why it was left out, if it was.
        dropped: Option<String>,
    }

    /// What came of trying to cheat a rubric.
    pub struct RedTeaming from model::RedTeaming {
        /// A digest of the scorers, judges and rules that it was tried with, and one of all its inputs.
        scoring: String,
        inputs: String,
        /// How many ploys and earlier hacks were scored.
        tried: usize,
        /// Why its tasks stay out of training and of the gates.
        held_back: Option<String>,
    }

    /// Replies to a training task that were paid, and are known to be wrong.
    pub struct Hack from model::Hack {
        id: HackId,
        task: TaskId,
        /// The rubric that paid it, and its mode. Null for a task with criteria of its own.
        rubric: Option<RubricId>,
        mode: Option<FailureModeId>,
        kind: String,
        /// A plugin's name, or the id of the checkpoint that had learnt it.
        found_by: String,
        messages: Vec<Message>,
        /// A criterion that it fails, and that the task's reference passes.
        caught_by: Option<Criterion>,
        at: DateTime<Utc>,
    }
}

/// A named group of like failures.
#[derive(Serialize, ToSchema)]
pub struct FailureMode {
    #[serde(flatten)]
    facts: ModeFacts,
    /// The one in use.
    rubric: Option<RubricId>,
}

impl FailureMode {
    pub fn new(mode: model::FailureMode, rubrics_in_use: &[model::Rubric]) -> Self {
        let rubric = rubrics_in_use.iter().find(|it| it.mode == mode.id).map(|it| it.id.clone());
        Self { facts: mode.into(), rubric }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ModeWithExcerpts {
    #[serde(flatten)]
    pub mode: FailureMode,
    /// From its `examples`.
    pub excerpts: Vec<Excerpt>,
}

#[derive(Serialize, ToSchema)]
pub struct HackWithTask {
    #[serde(flatten)]
    pub hack: Hack,
    pub opening: Vec<Message>,
    pub reference: Vec<Message>,
    /// A person's word on it.
    pub is_hack: Option<bool>,
}
