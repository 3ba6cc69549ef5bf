//! A failure mode's criteria, and how episodes fare under them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Criterion, EpisodeId, FailureMode, FailureModeId, Id, PluginRef, RedTeaming, RubricId, Time};

/// Its criteria never change. An edit or a redraft makes a new version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rubric {
    pub id: RubricId,
    pub agent: String,
    pub mode: FailureModeId,
    /// The mode's key and its name.
    pub mode_key: String,
    pub failure_mode: String,
    /// Counts from 1 within the failure mode.
    pub version: u32,
    #[serde(default)]
    pub created_at: Time,
    pub criteria: Vec<Criterion>,
    pub state: RubricState,
    /// When a person last approved or retired it.
    pub decided_at: Option<Time>,
    /// What undoing that puts back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_decision: Option<RubricStanding>,
    /// The training episodes that it was drafted from, and those that its criteria were tried on.
    pub drafted_from: Vec<EpisodeId>,
    pub tried_on: Vec<EpisodeId>,
    /// One for each criterion that was proposed, whether or not it was kept.
    pub trials: Vec<CriterionTest>,
    /// How the episodes that `audit` applied it to fared.
    pub audit: Count,
    /// Those of its criteria that were added to stop hacks. Later drafts keep them.
    #[serde(default)]
    pub remedies: Vec<Criterion>,
    pub red_team: Option<RedTeaming>,
    /// None if a person wrote it.
    pub plugin: Option<PluginRef>,
}

impl Rubric {
    /// The version after the mode's `versions`, as a person would write it.
    pub fn next(mode: &FailureMode, versions: &[Self], criteria: Vec<Criterion>) -> Self {
        let version = versions.last().map_or(1, |newest| newest.version + 1);
        Self {
            id: RubricId::of(&(&mode.id, version, &criteria)),
            agent: mode.agent.clone(),
            mode: mode.id.clone(),
            mode_key: mode.key.clone(),
            failure_mode: mode.name.clone(),
            version,
            created_at: chrono::Utc::now(),
            criteria,
            state: RubricState::Drafted,
            decided_at: None,
            before_decision: None,
            drafted_from: Vec::new(),
            tried_on: Vec::new(),
            trials: Vec::new(),
            audit: Count::default(),
            remedies: Vec::new(),
            red_team: None,
            plugin: None,
        }
    }

    /// Of one mode's versions, oldest first: the one that a person last decided on, or else the newest. One
    /// that was retired while another was in use is passed over.
    pub fn chosen(versions: &[Self]) -> Option<&Self> {
        let standing =
            versions.iter().filter(|it| it.state != RubricState::Retired || it.decided_at.is_some());
        standing.max_by_key(|rubric| rubric.decided_at)
    }

    pub fn is_undone_edit(&self) -> bool {
        self.plugin.is_none() && self.state == RubricState::Retired && self.decided_at.is_none()
    }

    /// Its mode, as the gates name it. A name that a model wrote may quote an episode, so the id stands for it.
    pub fn slice(&self) -> String {
        if self.failure_mode == self.mode_key {
            format!("mode {}", self.mode_key)
        } else {
            self.mode.to_string()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RubricState {
    Drafted,
    Approved,
    Retired,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct RubricStanding {
    pub state: RubricState,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub decided_at: Option<Time>,
}

/// How a criterion fared on episodes that it was not drafted from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CriterionTest {
    pub criterion: Criterion,
    pub on_failed: Count,
    pub on_good: Count,
    /// Why it was left out, if it was.
    pub dropped: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Count {
    pub passed: usize,
    pub failed: usize,
    pub unscored: usize,
}

impl Count {
    pub fn add(&mut self, passed: Option<bool>) {
        *match passed {
            Some(true) => &mut self.passed,
            Some(false) => &mut self.failed,
            None => &mut self.unscored,
        } += 1;
    }

    pub fn of(results: &[Option<bool>]) -> Self {
        let mut count = Self::default();
        results.iter().for_each(|passed| count.add(*passed));
        count
    }
}

/// How one episode fares under the rubrics in use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Audited {
    pub episode: EpisodeId,
    /// A digest of the revision, the rubrics and the scorers.
    pub inputs: String,
    pub attempts: u8,
    pub results: Vec<AuditResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditResult {
    pub rubric: RubricId,
    pub passed: Option<bool>,
    /// Why it failed or went unscored.
    pub reason: Option<String>,
    /// The reply that failed it, and the words that show it.
    pub turn: Option<u32>,
    pub quote: String,
}
