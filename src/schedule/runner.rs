//! Runs one job at a time. Each run is stored, and is one trace.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tracing::field::Empty;

use crate::config::Config;
use crate::env::{Environment, Sampler};
use crate::learn::Learner;
use crate::llm::{Courtesy, ModelServers, Models};
use crate::model::{FleetReport, Id, Job, LastRun, Run, RunId, RunState, Step};
use crate::plugin::{self, Plugins, Session};
use crate::release::{Gate, LiveRouting, Releases};
use crate::store::{self, DataFolder, Limits, Store};
use crate::telemetry::{self, Dropped, Metrics, Progress};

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
    turn: Arc<Mutex<()>>,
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
            turn: Arc::default(),
            watch: Arc::default(),
        })
    }

    /// Waits for any run in progress. A job's own failure is in the run that this gives.
    pub async fn run(self: Arc<Self>, job: Job, scheduled: bool) -> anyhow::Result<Run> {
        let turn = self.take_turn().await;
        // The thread holds the turn, because it goes on even if the caller stops waiting.
        Ok(tokio::task::spawn_blocking(move || (self.run_and_store(job, scheduled), turn)).await?.0?)
    }

    /// No job runs while the result is held.
    pub async fn take_turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }

    /// No job runs, and no canary is watched, while the result is held.
    pub async fn take_every_turn(&self) -> [OwnedMutexGuard<()>; 2] {
        [self.take_turn().await, self.watch.clone().lock_owned().await]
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

    /// Seals finished spans and applies retention. Findings and feedback go with their episode; tasks stay.
    ///
    /// A job may be in the middle of reading an episode, so while one runs, only a store well past its size loses any.
    pub fn tend(&self) -> store::Result<()> {
        let (store, retention, turn) = (&self.store, &self.config.retention, self.turn.try_lock());
        let age = chrono::TimeDelta::from_std(retention.max_age).unwrap_or(chrono::TimeDelta::MAX);
        let bytes = (retention.max_size_mib.get() as u64).saturating_mul(1 << 20);
        let beside_a_job = Limits { bytes: bytes.saturating_add(bytes / 10), ..Limits::NONE };
        match store.archive().tend(if turn.is_ok() { Limits { age, bytes } } else { beside_a_job })? {
            0 => Ok(()),
            lost if self.config.is_fleet_sidecar() => {
                tracing::warn!("retention has removed {lost} calls that were not shipped");
                (0..lost).for_each(|_| self.metrics.dropped(Dropped::Store));
                Ok(())
            }
            _ => store.remove_orphans(),
        }
    }

    fn run_and_store(&self, job: Job, scheduled: bool) -> store::Result<Run> {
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
        let work = || span.in_scope(|| runtime.block_on(self.work(job, &run.id, &session)));
        let (state, note) = match plugin::in_background(work).flatten() {
            Ok(note) => (RunState::Done, note),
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
        Ok(run)
    }

    async fn work(&self, job: Job, run: &RunId, session: &Session<'_>) -> anyhow::Result<String> {
        let Self { routing, environment, progress, .. } = self;
        let learner = self.learner(session);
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
                    .calibrate(&Sampler::new(environment, session, servers, progress), &routing.current())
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
