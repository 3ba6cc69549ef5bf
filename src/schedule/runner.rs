//! Runs one job at a time. Each run is stored, and is one trace.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::field::Empty;

use super::notes::Note;
use super::stages::Stages;
use super::turns::Turns;
use crate::model::{Id, Job, LastRun, Run, RunId, RunState, Time};
use crate::telemetry::{self, Metrics};
use crate::{plugin, store};

pub struct Runner {
    stages: Stages,
    turns: Arc<Turns>,
    metrics: Arc<Metrics>,
}

impl Runner {
    pub fn new(stages: Stages, turns: Arc<Turns>, metrics: Arc<Metrics>) -> store::Result<Self> {
        let Stages { store, config, .. } = &stages;
        // Runs never overlap, so only the last can have been cut short.
        if let Some(run) =
            store.all::<Run>().next_back().transpose()?.filter(|run| run.state == RunState::Running)
        {
            store.put(&Run {
                state: RunState::Failed,
                note: "outrigger stopped during this run; the next resumes it".into(),
                ..run
            })?;
        }

        config.schedule.keys().for_each(|job| metrics.count_runs(*job, true, 0));
        Ok(Self { stages, turns, metrics })
    }

    /// Waits for any run in progress. A job's own failure is in the run that this gives.
    pub async fn run(self: Arc<Self>, job: Job, scheduled: bool) -> anyhow::Result<Run> {
        self.run_until(job, scheduled, CancellationToken::new()).await
    }

    /// The same, for a run that can be stopped. The next resumes it, as after a crash.
    pub async fn run_until(
        self: Arc<Self>,
        job: Job,
        scheduled: bool,
        stop: CancellationToken,
    ) -> anyhow::Result<Run> {
        let stop = stop.child_token();
        // It is a task of its own, because it goes on even if the caller stops waiting.
        let run = async move {
            loop {
                let turn = self.turns.take(&job.to_string(), Some(&stop)).await;
                if self.turns.is_person_waiting() {
                    drop(turn);
                    tokio::task::yield_now().await;
                    continue;
                }
                let runner = self.clone();
                let stop = stop.clone();
                let work = move || (runner.run_and_store(job, scheduled, &stop), turn).0;
                if let Some(run) = tokio::task::spawn_blocking(work).await?? {
                    return Ok(run);
                }
            }
        };
        tokio::spawn(run).await?
    }

    /// None if it gave way to a person, and must start again.
    fn run_and_store(
        &self,
        job: Job,
        scheduled: bool,
        stop: &CancellationToken,
    ) -> store::Result<Option<Run>> {
        let Stages { store, config, plugins, progress, .. } = &self.stages;
        store.recover()?;
        let id = RunId::fresh();
        let span = tracing::info_span!(
            parent: None,
            "run",
            otel.name = format!("run {job}"),
            otel.status_code = Empty,
            outrigger.run = %id,
            outrigger.scheduled = scheduled,
            outrigger.note = Empty,
        );
        let mut run = Run {
            id,
            job,
            scheduled,
            started_at: chrono::Utc::now(),
            finished_at: None,
            state: RunState::Running,
            note: String::new(),
            quotes: Some(Vec::new()),
            trace_id: telemetry::trace_id(&span),
            spent: Default::default(),
            plugins: Default::default(),
        };
        store.put(&run)?;
        store.put(&LastRun { job, run: run.id.clone() })?;
        let session = plugins.session(Some(&run.id))?;
        let runtime = Handle::current();
        let spent_before = store.total_spend()?;
        let work = async || {
            tokio::select! {
                biased;
                () = stop.cancelled() => Err(anyhow::anyhow!("it was stopped; the next run resumes it")),
                note = self.stages.run(job, &run.id, &session) => note.map(Some),
                () = self.turns.await_person() => Ok(None),
            }
        };
        let outcome = plugin::in_background(|| span.in_scope(|| runtime.block_on(work()))).flatten();
        let has_given_way = matches!(outcome, Ok(None));
        let mut note = match outcome {
            Ok(Some(note)) => note,
            Ok(None) => Note::saying("it gave way to a person, and starts again"),
            Err(error) => Note::of_error(&error),
        };
        let (activities, remarks) = session.finish();
        note.add_plugins(&activities, remarks);
        run.plugins = activities;
        note.write_into(&mut run);
        run.spent = store.total_spend()?.less(spent_before);
        progress.start(0);
        run.finished_at = Some(chrono::Utc::now());
        self.metrics.count_runs(job, run.state == RunState::Failed, 1);
        span.record("outrigger.note", &run.note);
        if run.state == RunState::Failed {
            span.record("otel.status_code", "error");
            tracing::warn!("{job} failed: {}", run.note);
        } else {
            tracing::info!("{job}: {}", run.note);
        }
        store.put(&run)?;
        store.flush()?;
        store.expire_journals(Time::default(), config.retention.max_bytes())?;
        Ok((!has_given_way).then_some(run))
    }
}
