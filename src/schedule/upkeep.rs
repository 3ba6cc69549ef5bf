//! Chores that need no cron line.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

use super::stages::Stages;
use super::turns::Turns;
use crate::model::{RETENTION, Step};
use crate::privacy::Retention;
use crate::record::{Losses, count_lost_calls};
use crate::telemetry::{Dropped, Metrics};
use crate::{plugin, release, store};

const TEND_EVERY: Duration = Duration::from_millis(500);
const TEND_AGAIN_AFTER_FAILURE: Duration = Duration::from_secs(2);
const RELOAD_EVERY: Duration = Duration::from_secs(30);
const RELOAD_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const WATCH_AT_MOST_EVERY: Duration = Duration::from_millis(50);
const EXPIRE_EVERY: Duration = Duration::from_hours(1);
const EXPIRE_AT_MOST_EVERY: Duration = Duration::from_secs(1);

pub struct Upkeep {
    stages: Stages,
    retention: Retention,
    turns: Arc<Turns>,
    losses: Arc<Losses>,
    metrics: Arc<Metrics>,
}

impl Upkeep {
    pub fn new(stages: Stages, turns: Arc<Turns>, losses: Arc<Losses>, metrics: Arc<Metrics>) -> Arc<Self> {
        let retention = Retention::new(stages.store.clone(), stages.config.clone());
        Arc::new(Self { stages, retention, turns, losses, metrics })
    }

    /// Tends the archive, loads live checkpoints into a model server that has restarted, watches trials,
    /// and removes what has expired.
    pub async fn keep_up(self: &Arc<Self>) {
        tokio::join!(
            self.keep_tending(),
            self.keep_loaded(),
            self.keep_watching(Step::Shadow),
            self.keep_watching(Step::Canary),
            self.keep_expiring()
        );
    }

    pub async fn keep_tending(self: &Arc<Self>) {
        loop {
            let own = self.clone();
            match spawn_blocking(move || own.tend().map(|()| own.stages.store.archive().bytes())).await {
                Ok(Ok(bytes)) => self.metrics.archive_bytes.set(bytes.cast_signed()),
                Ok(Err(error)) => {
                    tracing::warn!("cannot tend the store: {:#}", anyhow::Error::from(error));
                    tokio::time::sleep(TEND_AGAIN_AFTER_FAILURE).await;
                }
                Err(_) => {}
            }
            tokio::time::sleep(TEND_EVERY).await;
        }
    }

    /// Findings and feedback go with their episode; tasks stay.
    fn tend(&self) -> store::Result<()> {
        let Stages { store, config, .. } = &self.stages;
        let is_failing = store.check_failing();
        let turn = self.turns.try_take("upkeep");
        let recovered = if turn.is_some() && is_failing { store.recover() } else { Ok(()) };
        match self.retention.trim_archive(turn.is_none())? {
            0 => {}
            lost if config.is_fleet_sidecar() => {
                tracing::warn!("retention has removed {lost} calls that were not shipped");
                (0..lost).for_each(|_| self.metrics.dropped(Dropped::Store));
            }
            removed => {
                count_lost_calls(store, RETENTION, removed as u64)?;
                store.remove_orphans()?;
            }
        }
        recovered?;
        self.losses.save(store, &self.metrics)
    }

    async fn keep_expiring(self: &Arc<Self>) {
        let pause = (self.stages.config.retention.max_age / 4).clamp(EXPIRE_AT_MOST_EVERY, EXPIRE_EVERY);
        loop {
            let turn = self.turns.take("upkeep", None).await;
            let own = self.clone();
            let expire = move || {
                let _turn = turn;
                release::sweep_trials(&own.stages.store, &own.stages.routing)?;
                own.retention.expire_records()
            };
            if let Ok(Err(error)) = spawn_blocking(expire).await {
                tracing::warn!("cannot remove what has expired: {:#}", anyhow::Error::from(error));
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// A call or a replica that lacks its adapter ends the wait, though ever less soon while that goes on.
    async fn keep_loaded(&self) {
        let routing = &self.stages.routing;
        let mut pause = RELOAD_AT_MOST_EVERY;
        loop {
            let fallbacks = self.metrics.checkpoint_fallbacks.get();
            let started = Instant::now();
            if !routing.routes().is_empty() {
                let faults = match self.stages.plugins.model_servers() {
                    Ok(servers) => self.stages.releases(&servers).keep_loaded().await,
                    Err(error) => vec![format!("cannot load checkpoints: {error}")],
                };
                faults.iter().for_each(|fault| tracing::warn!("{fault}"));
                routing.load_faults.store(faults.into());
            }
            let is_quiet =
                || self.metrics.checkpoint_fallbacks.get() == fallbacks && !routing.has_unready_replica();
            tokio::time::sleep(pause).await;
            pause = if is_quiet() { RELOAD_AT_MOST_EVERY } else { RELOAD_EVERY.min(2 * pause) };
            while is_quiet() && started.elapsed() < RELOAD_EVERY {
                tokio::time::sleep(RELOAD_AT_MOST_EVERY).await;
            }
        }
    }

    async fn keep_watching(&self, stage: Step) {
        loop {
            let routes = self.stages.routing.routes();
            if routes.iter().flat_map(|route| &route.trial).any(|trial| trial.stage() == stage)
                && let Err(error) = self.watch_trials(stage).await
            {
                tracing::warn!("cannot watch the {stage}: {error:#}");
            }
            tokio::time::sleep(self.stages.config.release.check_every.max(WATCH_AT_MOST_EVERY)).await;
        }
    }

    /// A shadow stores no text, so it needs no turn, and its slow calls hold up no canary.
    async fn watch_trials(&self, stage: Step) -> anyhow::Result<()> {
        let turn = if stage == Step::Canary { Some(self.turns.take_for_canary().await) } else { None };
        let runtime = tokio::runtime::Handle::current();
        let stages = self.stages.clone();
        let watch = move || {
            let _turn = turn;
            runtime.block_on(stages.watch_trials(stage))
        };
        spawn_blocking(|| plugin::in_background(watch).flatten()).await?
    }
}
