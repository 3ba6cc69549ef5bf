//! How much has reached each stage, and what needs a person.

use std::collections::BTreeMap;

use super::budgets::budgets;
use super::census::{Census, EpisodeState};
use super::inbox::{inbox, questions};
use super::report::{Status, TrialStatus};
use super::stalls::stalls;
use crate::config::Config;
use crate::model::*;
use crate::plugin::{Plugins, Session};
use crate::release::{self, LiveRouting, Verdicts};
use crate::store::{Result, Store, StoreError};
use crate::train;

#[derive(Clone, Copy)]
pub struct Overview<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub routing: &'a LiveRouting,
    pub plugins: &'a Plugins,
    pub lost_calls: &'a BTreeMap<String, u64>,
    /// Set on a fleet's learner.
    pub fleet: Option<&'a FleetReport>,
    pub webhook_fault: Option<&'a str>,
    /// Whether `outrigger learn` is running.
    pub is_learning: bool,
}

impl Overview<'_> {
    pub fn status(self, census: &Census) -> anyhow::Result<Status> {
        let Self { store, config, routing, .. } = self;
        let verdicts = Verdicts { store, config, session: &self.plugins.session(None)? };
        let today = chrono::Utc::now().date_naive();
        let spend: Vec<_> = store.with_prefix(&format!("{today}/")).collect::<Result<_>>()?;
        let mut status = Status {
            counted_at: census.at,
            funnel: Vec::new(),
            stalls: Vec::new(),
            questions: inbox(verdicts, routing, census)?.total,
            calls: store.archive().count::<Call>(),
            lost_calls: self.lost_calls.clone(),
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
            budgets: budgets(config, self.plugins, &spend),
            spend,
            warnings: [self.warnings(verdicts.session)?, self.holds(verdicts, None)?].concat(),
            gates: census.outlooks.clone(),
            live: self.routing.routes().into_iter().filter(|route| route.checkpoint.is_some()).collect(),
            trials: self.trials()?,
            training: train::untrained_batches(store)?,
            last_runs: store.last_runs()?,
            fleet: self.fleet.cloned(),
        };
        status.fill_funnel();
        status.stalls = stalls(verdicts, routing, census, &status, self.is_learning)?;
        Ok(status)
    }

    /// Jobs, budgets and lost calls are shared, so they stay as they are for all.
    pub fn status_of(self, agent: &str, census: &Census) -> anyhow::Result<Status> {
        let Self { store, config, routing, .. } = self;
        let verdicts = Verdicts { store, config, session: &self.plugins.session(None)? };
        let episodes = census.episodes.iter().filter(|card| *card.agent == *agent);
        let tasks = census.tasks.iter().filter(|card| card.agent == agent);
        let batches = store.all().collect::<Result<Vec<Batch>>>()?;
        let checkpoints = store.all().collect::<Result<Vec<Checkpoint>>>()?;
        let mut status = Status {
            questions: questions(verdicts, routing, census, Some(agent), 0..0)?.total,
            calls: episodes.clone().map(|card| card.calls as usize).sum(),
            episodes: episodes.clone().count(),
            mined: episodes.clone().filter(|card| card.is_mined).count(),
            failed: episodes.filter(|card| card.state == EpisodeState::Failed).count(),
            rubrics: store.rubrics_in_use()?.get(agent).map_or(0, Vec::len),
            tasks: tasks.clone().count(),
            in_band: tasks.filter(|card| card.band == Some(Band::Within)).count(),
            batches: batches.iter().filter(|it| it.target.agent == agent).count(),
            checkpoints: checkpoints.iter().filter(|it| it.target.agent == agent).count(),
            doubts: census.doubts.iter().filter(|(_, whose)| **whose == *agent).count(),
            failure_rate: census.judged_failure_rates_by_agent.get(agent).copied(),
            warnings: [self.warnings(verdicts.session)?, self.holds(verdicts, Some(agent))?].concat(),
            ..self.status(census)?
        };
        status.stalls.retain(|it| it.agent.as_ref().is_none_or(|whose| whose == agent));
        status.gates.retain(|it| it.target.agent == agent);
        status.live.retain(|it| it.target.agent == agent);
        status.trials.retain(|it| it.target.agent == agent);
        status.training.retain(|it| it.target.agent == agent);
        status.fill_funnel();
        Ok(status)
    }

    fn trials(self) -> Result<Vec<TrialStatus>> {
        let status = |(target, trial): (Target, LiveTrial)| {
            let report =
                self.store.get::<TrialReport>(&trial.id)?.map(|report| (report.note, report.measures));
            let (note, measures) = report.unwrap_or(("no sidecar has looked at it yet".into(), Vec::new()));
            Ok(TrialStatus { target, stage: trial.stage(), checkpoint: trial.checkpoint, note, measures })
        };
        self.routing
            .routes()
            .into_iter()
            .filter_map(|route| Some((route.target, route.trial?)))
            .map(status)
            .collect()
    }

    /// What only a person can move on.
    fn holds(self, verdicts: Verdicts, agent: Option<&str>) -> anyhow::Result<Vec<String>> {
        let Self { store, config, routing, .. } = self;
        let is_shown = |whose: &str| agent.is_none_or(|agent| agent == whose);
        let pinned =
            routing.routes().into_iter().filter(|route| route.pinned && is_shown(&route.target.agent));
        let mut holds: Vec<_> =
            pinned.map(|route| format!("{} is pinned; `outrigger unpin` frees it", route.target)).collect();
        holds.extend(routing.fault().into_iter().chain(routing.load_faults.load().to_vec()));
        for (Checkpoint { id: candidate, .. }, route) in release::unreleased(store, routing)? {
            let standing = verdicts.standing(&candidate, &route).ok().flatten();
            if let Some(Verdict { trace_id, .. }) =
                standing.filter(|it| it.awaits_approval && is_shown(&it.target.agent))
            {
                let trace = trace_id.map(|id| format!("the trace {id} or ")).unwrap_or_default();
                holds.push(format!(
                    "{candidate} awaits `approve` or `decline`; read {trace}`outrigger explain`"
                ));
            }
        }
        for rubric in store.rubrics_in_use()?.into_values().flatten().filter(|_| config.red_team.enabled) {
            let reason =
                rubric.red_team.and_then(|tried| tried.held_back).filter(|_| is_shown(&rubric.agent));
            holds.extend(reason.map(|reason| format!("{} is held back, as {reason}", rubric.id)));
        }
        Ok(holds)
    }

    fn warnings(self, session: &Session) -> Result<Vec<String>> {
        let troubled = self.plugins.list()?.into_iter();
        let mut warnings: Vec<_> =
            troubled.filter_map(|it| Some(format!("plugin {} {}", it.name, it.trouble?))).collect();
        warnings.extend(self.store.is_failing().then(|| StoreError::Failing.to_string()));
        for (cause, count) in self.lost_calls.iter().filter(|(cause, _)| *cause != RETENTION) {
            let how = if cause == "span" { "described" } else { "forwarded" };
            let why = crate::telemetry::Dropped::explain(cause);
            warnings.push(format!("{count} calls of the last 30 days were {how} but not recorded: {why}"));
        }
        warnings.extend(session.config_fault());
        warnings.extend(self.webhook_fault.map(String::from));
        let faults = self.fleet.cloned().unwrap_or_default().faults;
        warnings.extend(faults.iter().map(|(work, fault)| format!("cannot {work}: {fault}")));
        for judge_model in session.judges() {
            match self.store.get::<Judge>(&judge_model.name)?.filter(|judge| judge.setup == judge_model.setup)
            {
                Some(judge) if judge.qualified => {}
                Some(judge) => warnings.push(format!("judge {} is benched: {}", judge.name, judge.reason)),
                None => warnings.push(format!(
                    "judge {} is new or has changed; `outrigger run qualify` measures it",
                    judge_model.name
                )),
            }
        }
        if session.qualified_judges()?.is_empty() {
            let unread = self.config.rules_without_checks();
            warnings.extend(unread.map(|rule| {
                format!("rule {rule} cannot be applied: it has no check, and no judge has qualified")
            }));
        }
        Ok(warnings)
    }
}
