//! Why the loop is not moving, and what would move it.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::census::{Census, last_run_end};
use super::report::{Stage, Stall, StallKind, Status};
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::release::{self, LiveRouting, Verdicts};
use crate::store::Store;
use crate::train::Training;

const SILENT_FOR: TimeDelta = TimeDelta::days(1);

struct Diagnosis<'a> {
    store: &'a Store,
    config: &'a Config,
    routing: &'a LiveRouting,
    /// `outrigger learn` starts a worker when it comes to that.
    is_learning: bool,
    session: &'a Session<'a>,
    census: &'a Census,
    status: &'a Status,
    stalls: Vec<Stall>,
}

pub(super) fn stalls(
    verdicts: Verdicts,
    routing: &LiveRouting,
    census: &Census,
    status: &Status,
    is_learning: bool,
) -> anyhow::Result<Vec<Stall>> {
    let Verdicts { store, config, session } = verdicts;
    let mut diagnosis =
        Diagnosis { store, config, routing, is_learning, session, census, status, stalls: Vec::new() };
    diagnosis.runs_and_budgets();
    diagnosis.traffic();
    diagnosis.trainers();
    let is_under_way = diagnosis.candidates()? || !status.training.is_empty() || !status.trials.is_empty();
    let is_held = diagnosis.held_back()?;
    // Counts from before the last run would ask for that run again.
    let is_counted = last_run_end(store)?.is_none_or(|end| end <= census.at);
    if is_counted && !diagnosis.unrun_job(is_under_way) && !is_under_way && !is_held {
        diagnosis.supply()?;
    }
    diagnosis.judges()?;
    diagnosis.stalls.sort_by_key(|stall| stall.kind);
    Ok(diagnosis.stalls)
}

impl Diagnosis<'_> {
    fn add(&mut self, kind: StallKind, stage: Stage, cause: impl Into<String>, fix: impl Into<String>) {
        self.stalls.push(Stall {
            kind,
            stage,
            agent: None,
            checkpoint: None,
            cause: cause.into(),
            fix: fix.into(),
        });
    }

    fn add_for(&mut self, agent: &str, kind: StallKind, stage: Stage, cause: String, fix: impl Into<String>) {
        let agent = Some(agent.into());
        self.stalls.push(Stall { kind, stage, agent, checkpoint: None, cause, fix: fix.into() });
    }

    fn note_of(&self, job: Job) -> &str {
        self.status.last_runs.get(&job).map_or("it has not run", |run| &run.note)
    }

    fn runs_and_budgets(&mut self) {
        for run in self.status.last_runs.values().filter(|run| run.state == RunState::Failed) {
            let fix = format!("look for the fault with `outrigger doctor`, then `outrigger run {}`", run.job);
            let cause = format!("{} failed: {}", run.job, run.note);
            self.add(StallKind::RunFailed, Stage::filled_by(run.job), cause, fix);
        }
        for budget in &self.status.budgets {
            let (Some(key), table) = (&budget.stopped_by, &budget.table) else { continue };
            let stage = if table == "rollouts" { Stage::InBand } else { Stage::Failed };
            let fix = format!("raise {table}.{key}, or wait for midnight UTC");
            self.add(StallKind::BudgetSpent, stage, format!("today's budget under [{table}] is spent"), fix);
        }
    }

    fn traffic(&mut self) {
        let cause = match self.census.last_call_at {
            _ if self.status.calls == 0 => "no traffic has come".into(),
            Some(at) if self.census.at - at > SILENT_FOR => {
                format!("no traffic has come since {}", at.format("%F"))
            }
            _ => return,
        };
        let fix =
            "point the agent's base URL at `outrigger serve`, or add a log with `outrigger import FILE`";
        self.add(StallKind::NoTraffic, Stage::Episodes, cause, fix);
    }

    fn trainers(&mut self) {
        for Training { batch, target, worker, failure, lacks_worker, .. } in &self.status.training {
            if let Some(WorkerFailure { worker, message, .. }) = failure {
                let cause = format!("the trainer {worker:?} failed on {batch}: {message}");
                let fix = "mend that, and then run `outrigger learn` or start the worker again";
                self.add_for(&target.agent, StallKind::TrainerFailed, Stage::Checkpoints, cause, fix);
            } else if *lacks_worker && !self.is_learning {
                let cause = match worker {
                    None => format!("no trainer has taken {batch}"),
                    Some(worker) => format!("the trainer {worker:?} has gone silent on {batch}"),
                };
                let fix = "`outrigger learn`, or start a worker with `python -m outrigger_trainer.train --admin-url URL`";
                self.add_for(&target.agent, StallKind::NoTrainer, Stage::Checkpoints, cause, fix);
            }
        }
    }

    /// True if a checkpoint has yet to meet the gates.
    fn candidates(&mut self) -> anyhow::Result<bool> {
        let store = self.store;
        let mut is_any_untried = false;
        for checkpoint in store.all::<Checkpoint>() {
            let Checkpoint { id, batch, is_pilot, .. } = checkpoint?;
            if is_pilot
                && store.get::<Pilot>(&batch)?.is_none()
                && let Some(plan) = store.require::<Batch>(&batch)?.pilot
                && !self.config.pilots.skip.contains(&plan.environment)
            {
                self.job_is_due(Job::Gate, &format!("the pilot {id} has not been read, or is undecided"));
            }
        }
        for (candidate, route) in release::unreleased(store, self.routing)? {
            let id = &candidate.id;
            let verdicts = Verdicts { store, config: self.config, session: self.session };
            // An eval set that cannot be read shows in the gate's next run.
            let Some(verdict) = verdicts.standing(id, &route).ok().flatten() else {
                is_any_untried = true;
                self.job_is_due(Job::Gate, &format!("{id} awaits a verdict"));
                continue;
            };
            let reason = &verdict.evidence.reason;
            let (kind, cause, fix) = match verdict.evidence.verdict {
                _ if verdict.awaits_approval => (
                    StallKind::AwaitingApproval,
                    format!("{id} has passed the gates, and awaits approval"),
                    format!("read it in `outrigger review`, then `outrigger approve {id} --reason TEXT`"),
                ),
                Decision::Promote => (
                    StallKind::NotReleased,
                    format!("{id} has passed the gates, and is not released"),
                    format!(
                        "`outrigger promote {id} --reason TEXT`; with gate.promote and no pin, `gate` does that"
                    ),
                ),
                Decision::Undecided => (
                    StallKind::GateUndecided,
                    format!("the gate is undecided on {id}: {reason}"),
                    self.evidence_for(&verdict),
                ),
                Decision::Reject => continue,
            };
            let agent = Some(candidate.target.agent);
            let checkpoint = Some(candidate.id);
            self.stalls.push(Stall { kind, stage: Stage::Live, agent, checkpoint, cause, fix });
        }
        Ok(is_any_untried)
    }

    fn evidence_for(&self, verdict: &Verdict) -> String {
        let outlook = self.census.outlooks.iter().find(|it| it.target == verdict.target);
        let is_unfinished = |it: &GateResult| {
            it.outcome == GateOutcome::Undecided
                && matches!(it.gate, GateKind::Sanity | GateKind::Behaviour | GateKind::Audit)
        };
        let remedy = match outlook {
            _ if verdict.evidence.gates.iter().any(is_unfinished) => {
                "mend the server or the judge that left it unanswered, with `outrigger doctor`".into()
            }
            _ if verdict.needs_approval() => "mend the trace exporter, which `outrigger doctor` tests".into(),
            Some(it) if it.lacks_scores => {
                "mend what leaves rollouts unscored, with `outrigger doctor`".into()
            }
            _ => {
                let lacking = verdict.evidence.scores.sources_lacking.filter(|count| *count > 0);
                let count = lacking.map(|count| format!("about {count} ")).unwrap_or_default();
                format!(
                    "make tasks from {count}more held-out sources, by waiting for traffic or importing it"
                )
            }
        };
        format!("{remedy}; then `outrigger run gate`")
    }

    /// True if there is a rubric or an environment whose tasks are kept out of training.
    fn held_back(&mut self) -> anyhow::Result<bool> {
        let Self { store, config, .. } = *self;
        let before = self.stalls.len();
        for rubric in store.rubrics_in_use()?.into_values().flatten().filter(|_| config.red_team.enabled) {
            let Some(reason) = rubric.red_team.and_then(|tried| tried.held_back) else { continue };
            let fix =
                format!("answer its hack in `outrigger inbox`, or `outrigger rubric edit {}`", rubric.id);
            self.add_for(
                &rubric.agent,
                StallKind::HeldBack,
                Stage::Rubrics,
                format!("{} is held back, as {reason}", rubric.id),
                fix,
            );
        }
        let mut pilots = store.all().collect::<Result<Vec<Pilot>, _>>()?;
        pilots.sort_by_key(|pilot| pilot.at);
        let latest = BTreeMap::from_iter(pilots.iter().map(|it| ((&it.target, &it.environment), it)));
        for Pilot { target, environment, reason, held_back, .. } in latest.into_values() {
            if *held_back && !config.pilots.skip.contains(environment) {
                let cause = format!("{environment} is held back by its pilot, as {reason}");
                self.add_for(
                    &target.agent,
                    StallKind::HeldBack,
                    Stage::Batches,
                    cause,
                    "mend its rubric, or name it in pilots.skip",
                );
            }
        }
        Ok(self.stalls.len() > before)
    }

    /// True if there is one. A scheduled job is soon behind again, so only its first run is waited for.
    fn unrun_job(&mut self, is_under_way: bool) -> bool {
        let Status { failed, last_runs, .. } = self.status;
        let is_behind = |job: Job, feeder: Job| match (last_runs.get(&job), last_runs.get(&feeder)) {
            (None, _) => true,
            (Some(run), fed) => {
                !self.config.schedule.contains_key(&job)
                    && fed.is_some_and(|it| it.started_at > run.started_at)
            }
        };
        let is_mined_soon = self.config.schedule.contains_key(&Job::Mine) && self.census.mined > 0;
        let unmined = if is_mined_soon { 0 } else { self.census.awaiting_mining };
        let jobs = [
            (Job::Mine, unmined, "closed episodes are not mined", true),
            (
                Job::Draft,
                *failed,
                "episodes have failed, and `draft` has not run since `mine`",
                is_behind(Job::Draft, Job::Mine),
            ),
            (
                Job::Synthesize,
                *failed,
                "episodes have failed, and `synthesize` has not run since `draft`",
                is_behind(Job::Synthesize, Job::Draft),
            ),
            (
                Job::Calibrate,
                self.census.uncalibrated,
                "tasks await calibration",
                is_behind(Job::Calibrate, Job::Synthesize),
            ),
            (
                Job::Curate,
                self.trainable(),
                "tasks are in band or too hard",
                is_behind(Job::Curate, Job::Calibrate) && !is_under_way,
            ),
        ];
        let due = jobs.into_iter().find(|(_, count, _, is_behind)| *count > 0 && *is_behind);
        due.map(|(job, count, what, _)| self.job_is_due(job, &format!("{count} {what}"))).is_some()
    }

    fn job_is_due(&mut self, job: Job, cause: &str) {
        if self.status.last_runs.get(&job).is_some_and(|run| run.state == RunState::Running) {
            return;
        }
        let config = self.config;
        let now = chrono::Utc::now();
        let fix = match config.schedule.get(&job).and_then(|line| line.next_after(now, config.time_zone)) {
            Some(at) => format!("`outrigger run {job}`, or let `serve` run it at {}", at.format("%F %R UTC")),
            None => format!("`outrigger run {job}`, or give it a line under [schedule]"),
        };
        let fix = format!("`outrigger learn` goes on to a verdict; for this job alone, {fix}");
        self.add(StallKind::NotRun, Stage::filled_by(job), cause, fix);
    }

    /// The first stage that has too little for the next, though its job has run.
    fn supply(&mut self) -> anyhow::Result<()> {
        let Status { episodes, mined, failed, tasks, last_runs, .. } = self.status;
        if last_runs.values().any(|run| run.state == RunState::Running) {
            return Ok(());
        }
        match (*mined, *failed, *tasks) {
            (0, _, 0) if *episodes == 0 => {}
            (0, _, 0) => {
                let quiet = humantime_serde::re::humantime::format_duration(self.config.episodes.quiet);
                let fix = format!(
                    "`outrigger learn` reads them now; `mine` waits until they have been quiet for {quiet}"
                );
                self.add(
                    StallKind::OpenEpisodes,
                    Stage::Mined,
                    format!("all {episodes} episodes are open"),
                    fix,
                );
            }
            (_, 0, 0) => {
                let fix = "if the agent does fail, say where: `outrigger label` or `feedback`, a standing rule, or a judge";
                self.add(
                    StallKind::NoFailures,
                    Stage::Failed,
                    format!("no failures were found in {mined} episodes"),
                    fix,
                );
            }
            (_, _, 0) => {
                let cause = format!("no failure has given a task: {}", self.note_of(Job::Synthesize));
                let fix = "read `outrigger tasks --refused`, and give right replies with `outrigger feedback --correction`";
                self.add(StallKind::NoTasks, Stage::Tasks, cause, fix);
            }
            _ if self.census.training_tasks == 0 => {
                let cause = format!("all {tasks} tasks are held out for testing, so none can be trained on");
                self.add(
                    StallKind::NoTasks,
                    Stage::Tasks,
                    cause,
                    "wait for more users, or import their logs",
                );
            }
            _ if self.has_just_curated()? => self.last_checkpoint()?,
            _ => {
                let said = if self.trainable() > 0 {
                    self.note_of(Job::Curate)
                } else {
                    self.note_of(Job::Calibrate)
                };
                let cause = format!("too few tasks are new for a batch: {said}");
                self.add(StallKind::TooFewInBand, Stage::Batches, cause, self.more_in_band());
            }
        }
        Ok(())
    }

    /// The last batch has been trained, and nothing is under way.
    fn last_checkpoint(&mut self) -> anyhow::Result<()> {
        let Some(Checkpoint { id, target, rolled_back, .. }) = self.store.candidates()?.pop() else {
            return Ok(());
        };
        let cause = match self.store.get::<Verdict>(&id)?.map(|it| it.evidence) {
            _ if rolled_back => format!("{id} was rolled back"),
            Some(it) if it.verdict == Decision::Reject => format!("{id} was rejected, as {}", it.reason),
            _ => return Ok(()),
        };
        let fix = format!(
            "read `outrigger explain {id}`; `outrigger run curate` makes a batch once there are new tasks"
        );
        self.add_for(&target.agent, StallKind::TurnedDown, Stage::Live, cause, fix);
        Ok(())
    }

    fn has_just_curated(&self) -> anyhow::Result<bool> {
        let Some(run) = self.status.last_runs.get(&Job::Curate) else { return Ok(false) };
        let is_its =
            |batch: &Result<Batch, _>| !batch.as_ref().is_ok_and(|it| it.created_at < run.started_at);
        Ok(self.store.all().find(is_its).transpose()?.is_some())
    }

    fn trainable(&self) -> usize {
        self.census.in_band(Band::Within) + self.census.in_band(Band::TooHard)
    }

    fn more_in_band(&self) -> &'static str {
        let bands = [Band::TooHard, Band::Unclear, Band::Unplayable, Band::TooEasy, Band::Within];
        match bands.into_iter().max_by_key(|band| self.census.in_band(*band)) {
            Some(band) if self.census.without_model > self.census.in_band(band) => {
                "most name no model to sample: give each line of the log a `model`, and import it again"
            }
            Some(Band::Unclear) => "most got no score: find out why with `outrigger doctor`",
            Some(Band::Unplayable) => "most cannot be played: `outrigger run simulate`, or name a sandbox",
            _ => "wait for more traffic, or lower curate.min_tasks",
        }
    }

    fn judges(&mut self) -> anyhow::Result<()> {
        if !self.session.qualified_judges()?.is_empty() {
            return Ok(());
        }
        let is_needed = self.config.rules_without_checks().next().is_some()
            || self.stalls.iter().any(|stall| stall.kind == StallKind::NoFailures);
        let fix = match self.session.judges().is_empty() {
            true if !is_needed => return Ok(()),
            true => "add a table under [models] with roles = [\"judge\"], then `outrigger run qualify`",
            false => {
                "`outrigger run qualify`; if `outrigger judges` shows it benched, label more or use a stronger model"
            }
        };
        let cause = "there is no qualified judge, so mistakes that draw no complaint go unseen";
        self.add(StallKind::NoQualifiedJudge, Stage::Failed, cause, fix);
        Ok(())
    }
}
