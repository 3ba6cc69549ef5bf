//! Episodes, with what was found in them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::*;
use crate::store::{Result, Store};

#[derive(Serialize, Deserialize)]
pub struct EpisodeSummary {
    pub id: EpisodeId,
    pub agent: String,
    pub external_id: Option<String>,
    pub parent: Option<Parent>,
    pub user: Option<String>,
    pub calls: u32,
    pub last_call_at: Option<Time>,
    pub split: Option<Split>,
    /// Unknown until its latest call and feedback are mined.
    pub failure_score: Option<f64>,
    /// By the plugins' own weights.
    pub unfitted_score: Option<f64>,
    pub blamed_turn: Option<u32>,
    pub label: Option<KnownOutcome>,
    pub findings: Vec<Finding>,
    pub feedback: Vec<Feedback>,
    pub audit: Vec<AuditResult>,
    pub plugin_errors: Vec<String>,
}

pub fn summarize(store: &Store, episode: Episode) -> Result<EpisodeSummary> {
    let Episode { id, agent, external_id, parent, user, calls, last_call, last_call_at, .. } = episode;
    let feedback = store.feedback(&id)?;
    let fit = store.get::<Fit>(&agent)?;
    let mined = store.get::<Mined>(&id)?;
    let split = mined.as_ref().map(|mined| mined.side.split);
    let mined = mined.as_ref().filter(|mined| mined.is_of(&last_call, &feedback));
    let by_person = store
        .get::<Label>(&id)?
        .map(|label| KnownOutcome { failed: label.failed, source: LabelSource::Person });
    Ok(EpisodeSummary {
        failure_score: mined.and_then(|mined| mined.failure_score(fit.as_ref())),
        unfitted_score: mined.and_then(|mined| mined.failure_score(None)),
        blamed_turn: mined.and_then(Mined::blamed_turn),
        label: by_person.or(mined.and_then(|mined| mined.label)),
        findings: mined.into_iter().flat_map(Mined::all_findings).cloned().collect(),
        audit: store.get::<Audited>(&id)?.map(|audited| audited.results).unwrap_or_default(),
        plugin_errors: mined
            .iter()
            .flat_map(|mined| &mined.miners)
            .filter_map(|it| it.error.clone())
            .collect(),
        id,
        agent,
        parent,
        feedback,
        external_id,
        user,
        calls,
        last_call_at,
        split,
    })
}

/// The turn at which a training episode showed a failure mode.
#[derive(Serialize, ToSchema)]
pub struct ShownMode {
    mode: FailureModeId,
    name: String,
    turn: u32,
}

pub fn shown_modes(store: &Store, episode: &EpisodeId) -> Result<Vec<ShownMode>> {
    let assignments = store.get::<Grouped>(episode)?.into_iter().flat_map(|it| it.assignments);
    let mut shown = Vec::new();
    for Assignment { mode, turn, .. } in assignments.filter(|it| it.failed) {
        shown.extend(store.get::<FailureMode>(&mode)?.map(|it| ShownMode { mode, name: it.name, turn }));
    }
    Ok(shown)
}

/// An episode that a person should label.
#[derive(Serialize, ToSchema)]
pub struct Review {
    pub episode: EpisodeId,
    pub agent: String,
    pub reason: String,
    pub findings: Vec<Finding>,
    /// By judge.
    pub opinions: BTreeMap<String, Score>,
}

pub fn review(store: &Store, mined: Mined) -> Result<Option<Review>> {
    let Some(reason) = mined.doubt.clone() else { return Ok(None) };
    let judged = store.get::<Judged>(&mined.episode)?.filter(|judged| judged.last_call == mined.last_call);
    let opinions = judged.into_iter().flat_map(|judged| judged.opinions);
    Ok(store.get::<Label>(&mined.episode)?.is_none().then(|| Review {
        findings: mined.all_findings().cloned().collect(),
        opinions: opinions.map(|(judge, opinion)| (judge, opinion.score)).collect(),
        episode: mined.episode,
        agent: mined.agent,
        reason,
    }))
}
