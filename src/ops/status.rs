//! How much has reached each stage, and what needs a person.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::budgets::{Budget, budgets};
use super::census::{Census, EpisodeState};
use super::outlook::Outlook;
use super::promotion::unreleased;
use super::stalls::{Stage, Stall, stalls};
use crate::model::*;
use crate::release;
use crate::schedule::Runner;
use crate::store::{Result, Store, StoreError, lock};

/// A worker that is alive renews its lease more often than this.
pub(super) const SILENCE: chrono::TimeDelta = chrono::TimeDelta::minutes(2);

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// When the episodes and the tasks were counted.
    pub counted_at: Time,
    pub funnel: Vec<Reached>,
    /// The first has the next step.
    pub stalls: Vec<Stall>,
    /// In the inbox.
    pub questions: usize,
    pub calls: usize,
    /// Of the last 30 days, by why each was not recorded, or by `retention`.
    pub lost_calls: BTreeMap<String, u64>,
    pub episodes: usize,
    pub mined: usize,
    pub failed: usize,
    pub rubrics: usize,
    pub tasks: usize,
    pub in_band: usize,
    pub batches: usize,
    pub checkpoints: usize,
    pub doubts: usize,
    /// By the judges' random sample.
    pub failure_rate: Option<Estimate>,
    /// Today's, by plugin and for rollouts.
    pub spend: Vec<Spend>,
    pub budgets: Vec<Budget>,
    /// What is not in service or waits for a person, each with the reason.
    pub warnings: Vec<String>,
    pub gates: Vec<Outlook>,
    pub live: Vec<Route>,
    pub trials: Vec<TrialStatus>,
    pub training: Vec<Training>,
    pub last_runs: BTreeMap<Job, Run>,
    pub fleet: Option<FleetReport>,
}

#[derive(Serialize, Deserialize)]
pub struct Reached {
    pub stage: Stage,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct TrialStatus {
    #[serde(flatten)]
    pub target: Target,
    pub checkpoint: CheckpointId,
    pub stage: Step,
    pub note: String,
    pub measures: Vec<Measure>,
}

/// A batch that has no checkpoint yet.
#[derive(Serialize, Deserialize)]
pub struct Training {
    pub batch: BatchId,
    #[serde(flatten)]
    pub target: Target,
    pub is_pilot: bool,
    /// False for a prompt.
    pub needs_weights: bool,
    pub worker: Option<String>,
    /// None if any worker may take it now.
    pub leased_until: Option<Time>,
    /// Until the batch moves on.
    pub failure: Option<WorkerFailure>,
    /// Whether none has taken it, or that one has gone silent.
    pub lacks_worker: bool,
    pub last_step: Option<StepReport>,
    /// What is awaited, and since when.
    pub awaiting: Option<(String, Time)>,
}

pub fn status(runner: &Runner, census: &Census) -> anyhow::Result<Status> {
    let (store, today) = (&runner.store, chrono::Utc::now().date_naive());
    let spend: Vec<_> = store.with_prefix(&format!("{today}/")).collect::<Result<_>>()?;
    let mut status = Status {
        counted_at: census.at,
        funnel: Vec::new(),
        stalls: Vec::new(),
        questions: super::inbox(runner, census)?.total,
        calls: store.archive().count::<Call>(),
        lost_calls: runner.losses.totals(store, &runner.metrics)?,
        episodes: census.episodes.len(),
        mined: census.mined,
        failed: census.count(EpisodeState::Failed),
        rubrics: store.rubrics_in_use()?.values().map(Vec::len).sum(),
        tasks: census.tasks.len(),
        in_band: census.in_band(Band::Within),
        batches: store.count::<Batch>(),
        checkpoints: store.count::<Checkpoint>(),
        doubts: census.doubts.len(),
        failure_rate: census.judged_failure_rate,
        budgets: budgets(runner, &spend),
        spend,
        warnings: [warnings(runner)?, holds(runner)?].concat(),
        gates: census.outlooks.clone(),
        live: runner.routing.routes().into_iter().filter(|route| route.checkpoint.is_some()).collect(),
        trials: trials(runner)?,
        training: training(store)?,
        last_runs: store.last_runs()?,
        fleet: lock(&runner.fleet).clone(),
    };
    let funnel = [
        (Stage::Episodes, status.episodes),
        (Stage::Mined, status.mined),
        (Stage::Failed, status.failed),
        (Stage::Rubrics, status.rubrics),
        (Stage::Tasks, status.tasks),
        (Stage::InBand, status.in_band),
        (Stage::Batches, status.batches),
        (Stage::Checkpoints, status.checkpoints),
        (Stage::Live, status.live.len()),
    ];
    status.funnel.extend(funnel.map(|(stage, count)| Reached { stage, count }));
    status.stalls = stalls(runner, census, &status)?;
    Ok(status)
}

/// Oldest first.
pub(super) fn training(store: &Store) -> Result<Vec<Training>> {
    let mut batches = store.all().collect::<Result<Vec<Batch>>>()?;
    batches.sort_by_key(|batch| batch.created_at);
    let mut all = Vec::new();
    for Batch { id: batch, target, method, pilot, created_at, .. } in batches {
        let (lease, now) = (store.get::<Lease>(&batch)?, chrono::Utc::now());
        let leased_until = lease.as_ref().map(|it| it.expires_at).filter(|end| *end > now);
        let lacks_worker =
            leased_until.is_none() || lease.as_ref().is_some_and(|it| now - it.renewed_at > SILENCE);
        let failure = lease.as_ref().and_then(|it| it.failure.clone());
        let (worker, awaiting) = match lease {
            None => (None, Some(("a worker".into(), created_at))),
            Some(lease) if lease.checkpoint.is_some() => continue,
            Some(lease) if lacks_worker => {
                let what = if failure.is_some() { "another try" } else { "word from its worker" };
                (Some(lease.worker), Some((what.into(), lease.renewed_at)))
            }
            Some(lease) => (Some(lease.worker), lease.awaiting),
        };
        let last_step = store.steps_of(&batch).next_back().transpose()?.map(|step| step.report);
        all.push(Training {
            batch,
            target,
            is_pilot: pilot.is_some(),
            needs_weights: !matches!(method, Method::Prompt { .. }),
            worker,
            leased_until,
            failure,
            lacks_worker,
            last_step,
            awaiting,
        });
    }
    Ok(all)
}

fn trials(runner: &Runner) -> Result<Vec<TrialStatus>> {
    let status = |(target, trial): (Target, LiveTrial)| {
        let report = runner.store.get::<TrialReport>(&trial.id)?.map(|report| (report.note, report.measures));
        let (note, measures) = report.unwrap_or(("no sidecar has looked at it yet".into(), Vec::new()));
        Ok(TrialStatus { target, stage: trial.stage(), checkpoint: trial.checkpoint, note, measures })
    };
    runner
        .routing
        .routes()
        .into_iter()
        .filter_map(|route| Some((route.target, route.trial?)))
        .map(status)
        .collect()
}

/// What only a person can move on.
fn holds(runner: &Runner) -> anyhow::Result<Vec<String>> {
    let (Runner { store, routing, config, .. }, session) = (runner, runner.plugins.session(None)?);
    let pinned = routing.routes().into_iter().filter(|route| route.pinned);
    let mut holds: Vec<_> =
        pinned.map(|route| format!("{} is pinned; `outrigger unpin` frees it", route.target)).collect();
    holds.extend(routing.fault().into_iter().chain(runner.load_faults.load().to_vec()));
    for (Checkpoint { id: candidate, .. }, route) in unreleased(runner)? {
        let standing = release::standing_verdict(runner.learner(&session), &candidate, &route).ok().flatten();
        if let Some(Verdict { trace_id, .. }) = standing.filter(|it| it.awaits_approval) {
            let trace = trace_id.map(|id| format!("the trace {id} or ")).unwrap_or_default();
            holds.push(format!("{candidate} awaits `approve` or `decline`; read {trace}`outrigger explain`"));
        }
    }
    for rubric in store.rubrics_in_use()?.into_values().flatten().filter(|_| config.red_team.enabled) {
        let reason = rubric.red_team.and_then(|tried| tried.held_back);
        holds.extend(reason.map(|reason| format!("{} is held back, as {reason}", rubric.id)));
    }
    Ok(holds)
}

fn warnings(runner: &Runner) -> Result<Vec<String>> {
    let session = runner.plugins.session(None)?;
    let troubled = runner.plugins.list()?.into_iter();
    let mut warnings: Vec<_> =
        troubled.filter_map(|it| Some(format!("plugin {} {}", it.name, it.trouble?))).collect();
    warnings.extend(runner.store.is_failing().then(|| StoreError::Failing.to_string()));
    for (cause, count) in runner.losses.totals(&runner.store, &runner.metrics)? {
        let why = match cause.as_str() {
            RETENTION => continue,
            "queue_full" => "they came faster than they could be stored",
            "too_large" => "they were over the size limit",
            "unreadable" => "their requests could not be read, as the sidecar's log explains",
            _ => "the disk was full, failing or too slow",
        };
        warnings.push(format!("{count} calls of the last 30 days were forwarded but not recorded: {why}"));
    }
    warnings.extend(session.config_fault());
    warnings.extend(runner.webhook_fault.load().as_deref().cloned());
    let faults = lock(&runner.fleet).clone().unwrap_or_default().faults;
    warnings.extend(faults.iter().map(|(work, fault)| format!("cannot {work}: {fault}")));
    for panelist in session.judges() {
        match runner.store.get::<Judge>(&panelist.name)?.filter(|judge| judge.setup == panelist.setup) {
            Some(judge) if judge.qualified => {}
            Some(judge) => warnings.push(format!("judge {} is benched: {}", judge.name, judge.reason)),
            None => warnings.push(format!(
                "judge {} is new or has changed; `outrigger run qualify` measures it",
                panelist.name
            )),
        }
    }
    if session.qualified_judges()?.is_empty() {
        let unread = runner.config.rules_without_checks();
        warnings.extend(unread.map(|rule| {
            format!("rule {rule} cannot be applied: it has no check, and no judge has qualified")
        }));
    }
    Ok(warnings)
}
