//! The stages of the loop, in order. Each resumes, so a cycle picks up whatever an interrupted one left.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;

use super::agenda::{begin_cycle, preparing_jobs};
use super::display::{Display, POLL_EVERY, Stage};
use super::spending;
use super::worker::{self, Worker};
use crate::api::{Page, Readiness};
use crate::cli::client::Client;
use crate::cli::output::{evidence, progress};
use crate::model::{CheckpointId, Decision, Job, MethodName, Run, RunState, Target, Verdict};
use crate::status::{Agenda, Health, Queue, Stall, StallKind};

pub struct Cycle<'a, D> {
    client: &'a Client,
    worker: Worker<'a>,
    display: &'a D,
    checked: BTreeSet<Target>,
    /// Each target's newest. They are gathered on the way, since a scheduled gate may settle one meanwhile.
    candidates: BTreeMap<Target, CheckpointId>,
}

impl<'a, D: Display> Cycle<'a, D> {
    /// True if there was a checkpoint to try, and every verdict is "promote".
    pub async fn run(
        client: &'a Client,
        method: Option<MethodName>,
        worker: Worker<'a>,
        display: &'a D,
    ) -> anyhow::Result<bool> {
        let _connection = begin_cycle(client, method).await?;
        let mut cycle =
            Self { client, worker, display, checked: BTreeSet::new(), candidates: BTreeMap::new() };
        cycle.make_tasks().await?;
        cycle.calibrate().await?;
        while cycle.train_and_gate().await? {}
        cycle.conclude().await
    }

    async fn make_tasks(&mut self) -> anyhow::Result<()> {
        let agenda = self.agenda().await?;
        if agenda.has_models || agenda.tries_own_model {
            self.display.say(&spending::of_preparing(self.client, &agenda).await?);
        }
        if agenda.has_models {
            // The tasks will say which models are trained, but by then these jobs have spent.
            if let Some(target) = &agenda.busiest {
                self.check(target).await?;
            }
        }
        for job in preparing_jobs(&agenda) {
            // The agent's own model is no judge unless it has just qualified.
            if job != Job::Judge || self.agenda().await?.judges > 0 {
                self.job(job).await?;
            }
        }
        Ok(())
    }

    async fn calibrate(&mut self) -> anyhow::Result<()> {
        let agenda = self.agenda().await?;
        if agenda.trainable.is_empty() {
            // Rollouts would be spent on tasks that are too few to train on.
            return Ok(());
        }
        self.display.say(&spending::of_learning(self.client, &agenda).await?);
        for target in &agenda.trainable {
            self.check(target).await?;
        }
        // A server that loads no adapter changes the default.
        let checked = self.agenda().await?;
        if checked.method != agenda.method {
            self.display.say(&spending::of_learning(self.client, &checked).await?);
        }
        self.job(Job::Calibrate).await
    }

    /// True if a pilot was trained or read, since `curate` may then have another batch to give.
    async fn train_and_gate(&mut self) -> anyhow::Result<bool> {
        self.job(Job::Curate).await?;
        let mut has_trained_pilot = false;
        while let Some(batch) = worker::next_batch(self.client.get("cycle/queue").await?) {
            self.check(&batch.target).await?;
            self.worker.train(self.client, &batch, self.display).await?;
            has_trained_pilot |= batch.is_pilot;
        }
        let Agenda { candidates, unread_pilots, .. } = self.agenda().await?;
        if candidates.is_empty() && unread_pilots == 0 {
            return Ok(has_trained_pilot);
        }
        self.job(Job::Gate).await?;
        Ok(has_trained_pilot || self.agenda().await?.unread_pilots < unread_pilots)
    }

    async fn conclude(mut self) -> anyhow::Result<bool> {
        let Agenda { most_tasks, tasks_needed, .. } = self.agenda().await?;
        let is_promoted = self.show_verdicts().await?;
        let mut stalls = self.client.get::<Page<Stall>>("cycle/stalls").await?.items;
        stalls.retain(|stall| match stall.kind {
            StallKind::AwaitingApproval | StallKind::NotReleased => true,
            // Its fix is this command.
            StallKind::NotRun => false,
            _ => !is_promoted,
        });
        if self.candidates.is_empty() && most_tasks < tasks_needed {
            self.display.say(&format!(
                "\nnothing to learn: there are {most_tasks} training tasks, and a batch needs {tasks_needed} \
                 (curate.min_tasks)"
            ));
        } else if self.candidates.is_empty() {
            self.display.say("\nnothing to learn: `curate` made no batch");
        }
        for Stall { cause, fix, .. } in &stalls {
            self.display.say(&format!("next: {cause}\n fix: {fix}"));
        }
        if stalls.is_empty() && !is_promoted {
            self.display.say("next: run `outrigger learn` again when there is more traffic");
        }
        Ok(is_promoted)
    }

    /// True if there is a candidate, and each has the verdict "promote".
    async fn show_verdicts(&self) -> anyhow::Result<bool> {
        let mut promoted = 0;
        let show = |verdict: Verdict| {
            if self.candidates.get(&verdict.target) == Some(&verdict.candidate) {
                self.display.say(&format!("\n{}", evidence::verdict(&verdict)));
                promoted += usize::from(verdict.evidence.verdict == Decision::Promote);
            }
            Ok(())
        };
        self.client.for_each("verdicts", show).await?;
        Ok(promoted > 0 && promoted == self.candidates.len())
    }

    async fn agenda(&mut self) -> anyhow::Result<Agenda> {
        let agenda: Agenda = self.client.get("cycle/agenda").await?;
        self.candidates.extend(agenda.candidates.iter().map(|it| (it.target.clone(), it.id.clone())));
        Ok(agenda)
    }

    /// Finds out now what would otherwise fail once the rollouts are spent.
    async fn check(&mut self, target: &Target) -> anyhow::Result<()> {
        if !self.checked.insert(target.clone()) {
            return Ok(());
        }
        let spinner = progress::announced(&format!("trying the server of {target}"));
        let readiness: Readiness = self.client.send(self.client.post("cycle/readiness").json(target)).await?;
        drop(spinner);
        for check in &readiness.checks {
            let text = format!("{}: {}", check.part, check.note);
            anyhow::ensure!(check.health != Health::Failed, "{target} cannot learn yet: {text}");
            if check.health == Health::Warning {
                self.display.say(&format!("warning: {text}"));
            }
        }
        let queue: Queue = self.client.get("cycle/queue").await?;
        self.worker.prepare(&queue, target, readiness).await
    }

    async fn job(&self, job: Job) -> anyhow::Result<()> {
        self.display.begin(Stage::Job(job));
        let request = self.client.post(&format!("cycle/jobs/{job}/runs"));
        let mut running = std::pin::pin!(self.client.send::<Run>(request));
        let run = loop {
            match tokio::time::timeout(POLL_EVERY, &mut running).await {
                Ok(run) => break run.with_context(|| format!("cannot run {job}"))?,
                // The run's own request tells of a sidecar that has gone.
                Err(_) => self.display.advance(self.client.get("progress").await.unwrap_or_default()),
            }
        };
        anyhow::ensure!(run.state == RunState::Done, "{job} failed: {}", run.note);
        self.display.finish(self.client, Stage::Job(job), &run.note).await
    }
}
