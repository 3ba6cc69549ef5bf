//! Runs one job at a time. Each run is stored, and is one trace.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;
use tracing::field::Empty;

use super::clock::SteadyClock;
use super::cycle::Cycles;
use super::losses::Losses;
use super::turns::{Busy, Turn, Turns};
use crate::config::Config;
use crate::env::{Environment, Sampler};
use crate::learn::{Learner, Precision};
use crate::llm::{Courtesy, ModelServers, Models};
use crate::model::{FleetReport, Id, Job, LastRun, Run, RunId, RunState, Step, Time};
use crate::plugin::{self, Plugins, Session};
use crate::release::{Gate, LiveRouting, Releases};
use crate::store::{self, DataFolder, Store};
use crate::telemetry::{self, Metrics, Progress};

/// How long an erasure or a restore waits for work that does not give way.
const LONG_PATIENCE: Duration = Duration::from_mins(1);

/// Everything that the jobs work with.
pub struct Runner {
    pub config: Arc<Config>,
    pub store: Store,
    pub folder: DataFolder,
    pub routing: Arc<LiveRouting>,
    pub environment: Environment,
    pub progress: Progress,
    pub metrics: Arc<Metrics>,
    pub plugins: Plugins,
    /// What went wrong when the routed checkpoints were last loaded.
    pub load_faults: ArcSwap<Vec<String>>,
    /// Why the last notice was not delivered.
    pub webhook_fault: ArcSwapOption<String>,
    /// Set while this is a running learner.
    pub fleet: std::sync::Mutex<Option<FleetReport>>,
    pub cycles: Cycles,
    pub turns: Turns,
    pub losses: Losses,
    pub(super) clock: SteadyClock,
    /// Canaries are watched beside the jobs, since a rollback cannot wait for one to end.
    watch: Arc<Mutex<()>>,
}

impl Runner {
    pub fn new(
        config: Config,
        store: Store,
        folder: DataFolder,
        routing: Arc<LiveRouting>,
        metrics: Arc<Metrics>,
    ) -> store::Result<Self> {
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
        routing.settle(&store)?;
        config.schedule.keys().for_each(|job| metrics.count_runs(*job, true, 0));
        let (config, courtesy) = (Arc::new(config), Arc::new(Courtesy::new(metrics.clone())));
        let models = Models::new(&config, store.clone(), courtesy);
        let plugins = Plugins::new(config.clone(), store.clone(), models);
        let environment = Environment::new(store.clone(), config.clone());
        Ok(Self {
            config,
            store,
            folder,
            routing,
            environment,
            metrics,
            progress: Progress::default(),
            plugins,
            load_faults: ArcSwap::default(),
            webhook_fault: ArcSwapOption::default(),
            fleet: Default::default(),
            cycles: Cycles::default(),
            turns: Turns::default(),
            losses: Losses::default(),
            clock: SteadyClock::default(),
            watch: Arc::default(),
        })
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
                let (runner, stop) = (self.clone(), stop.clone());
                let work = move || (runner.run_and_store(job, scheduled, &stop), turn).0;
                if let Some(run) = tokio::task::spawn_blocking(work).await?? {
                    return Ok(run);
                }
            }
        };
        tokio::spawn(run).await?
    }

    /// No job runs, and no canary is watched, while the result is held. A running job gives way.
    pub async fn take_every_turn(&self, work: &str) -> Result<(Turn, OwnedMutexGuard<()>), Busy> {
        let turn = self.turns.take_for_person(work, LONG_PATIENCE).await?;
        let watch = tokio::time::timeout(LONG_PATIENCE, self.watch.clone().lock_owned()).await;
        Ok((turn, watch.map_err(|_| Busy("the reading of a canary".into()))?))
    }

    /// A shadow stores no text, so it needs no turn, and its slow calls hold up no canary.
    pub async fn watch_trials(self: Arc<Self>, stage: Step) -> anyhow::Result<()> {
        let turn = if stage == Step::Canary { Some(self.watch.clone().lock_owned().await) } else { None };
        let runtime = Handle::current();
        let watch = move || {
            let _turn = turn;
            let work = async {
                let (session, servers) = (self.plugins.session(None)?, self.servers()?);
                anyhow::Ok(self.releases(&servers).watch(self.learner(&session), stage).await?)
            };
            runtime.block_on(work)
        };
        tokio::task::spawn_blocking(|| plugin::in_background(watch).flatten()).await?
    }

    /// None if it gave way to a person, and must start again.
    fn run_and_store(
        &self,
        job: Job,
        scheduled: bool,
        stop: &CancellationToken,
    ) -> store::Result<Option<Run>> {
        self.store.recover()?;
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
            trace_id: telemetry::trace_id(&span),
            spent: Default::default(),
            plugins: Default::default(),
        };
        self.store.put(&run)?;
        self.store.put(&LastRun { job, run: run.id.clone() })?;
        let session = self.plugins.session(Some(&run.id))?;
        let (runtime, spent_before) = (Handle::current(), self.store.total_spend()?);
        let work = async || {
            tokio::select! {
                biased;
                () = stop.cancelled() => Err(anyhow::anyhow!("it was stopped; the next run resumes it")),
                note = self.work(job, &run.id, &session) => note.map(Some),
                () = self.turns.await_person() => Ok(None),
            }
        };
        let outcome = plugin::in_background(|| span.in_scope(|| runtime.block_on(work()))).flatten();
        let has_given_way = matches!(outcome, Ok(None));
        let (state, note) = match outcome {
            Ok(note) => (RunState::Done, note.unwrap_or("it gave way to a person, and starts again".into())),
            Err(error) => (RunState::Failed, format!("{error:#}")),
        };
        let (plugins, remarks) = session.finish();
        (run.state, run.note, run.plugins) = (state, [vec![note], remarks].concat().join("; "), plugins);
        run.spent = self.store.total_spend()?.less(spent_before);
        self.progress.start(0);
        run.finished_at = Some(chrono::Utc::now());
        self.metrics.count_runs(job, run.state == RunState::Failed, 1);
        span.record("outrigger.note", &run.note);
        if run.state == RunState::Failed {
            span.record("otel.status_code", "error");
            tracing::warn!("{job} failed: {}", run.note);
        } else {
            tracing::info!("{job}: {}", run.note);
        }
        self.store.put(&run)?;
        self.store.flush()?;
        self.store.expire_journals(Time::default(), self.config.retention.max_bytes())?;
        Ok((!has_given_way).then_some(run))
    }

    async fn work(&self, job: Job, run: &RunId, session: &Session<'_>) -> anyhow::Result<String> {
        let Self { routing, environment, progress, .. } = self;
        let config = &self.config_of_cycle();
        let learner = Learner { config, ..self.learner(session) };
        match job {
            Job::Mine => learner.mine().await,
            Job::Qualify => learner.qualify().await,
            Job::Judge => learner.judge().await,
            Job::Draft => learner.draft().await,
            Job::Audit => learner.audit().await,
            Job::Simulate => learner.simulate().await,
            Job::Synthesize => learner.synthesize().await,
            Job::Calibrate => {
                let servers = &self.servers_for_rollouts().await?;
                learner
                    .calibrate(
                        &Sampler::new(environment, session, servers, progress),
                        &routing.current(),
                        self.precision(),
                    )
                    .await
            }
            Job::Curate => learner.curate(&routing.current()).await,
            Job::Gate => {
                let servers = &self.servers_for_rollouts().await?;
                let sampler = &Sampler::new(environment, session, servers, progress);
                Gate { releases: self.releases(servers), learner, sampler }.run(run).await
            }
        }
    }

    /// With the method of the `outrigger learn` that is running, lest a scheduled `curate` withdraw its batch.
    pub fn config_of_cycle(&self) -> Arc<Config> {
        let mut config = self.config.clone();
        if let Some(cycle) = self.cycles.current() {
            Arc::make_mut(&mut config).train.method = cycle.method;
        }
        config
    }

    /// Somebody waits for `outrigger learn`, so it samples no more than a batch needs.
    pub fn precision(&self) -> Precision {
        if self.cycles.current().is_some() { Precision::Rough } else { Precision::Full }
    }

    pub fn learner<'a>(&'a self, session: &'a Session<'a>) -> Learner<'a> {
        let Self { config, store, environment, progress, .. } = self;
        Learner { store, config, session, environment, progress }
    }

    pub fn releases<'a>(&'a self, servers: &'a ModelServers<'a>) -> Releases<'a> {
        let Self { config, store, routing, .. } = self;
        Releases { store, config, routing, servers }
    }

    pub fn servers(&self) -> reqwest::Result<ModelServers<'_>> {
        ModelServers::new(&self.config, &self.plugins.models)
    }

    /// With the live checkpoints loaded where rollouts are sampled.
    pub async fn servers_for_rollouts(&self) -> anyhow::Result<ModelServers<'_>> {
        let servers = self.servers()?;
        self.releases(&servers).load_for_rollouts().await;
        Ok(servers)
    }
}
