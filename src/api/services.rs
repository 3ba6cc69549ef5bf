//! What the routes work with.

use std::sync::{Arc, Mutex};

use super::error::{ApiError, JsonResult};
use crate::config::Config;
use crate::model::FleetReport;
use crate::plugin::{self, Plugins, Session};
use crate::record::{Losses, Recorder};
use crate::release::{LiveRouting, Verdicts};
use crate::rollout::Environment;
use crate::schedule::{Cycles, Runner, Stages, Turns};
use crate::status::{Census, Counter, Overview, Status};
use crate::store::Store;
use crate::sync::lock;
use crate::telemetry::{Metrics, Progress};
use crate::train::Leases;

/// A handler that takes it answers 503 until the store is open.
#[derive(Clone)]
pub struct Services {
    pub store: Store,
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
    pub routing: Arc<LiveRouting>,
    pub plugins: Arc<Plugins>,
    pub environment: Arc<Environment>,
    pub recorder: Arc<Recorder>,
    pub losses: Arc<Losses>,
    pub leases: Arc<Leases>,
    pub counter: Arc<Counter>,
    pub progress: Arc<Progress>,
    pub turns: Arc<Turns>,
    pub cycles: Arc<Cycles>,
    pub stages: Stages,
    pub runner: Arc<Runner>,
    /// Set while this is a fleet's running learner.
    pub fleet: Arc<Mutex<Option<FleetReport>>>,
    /// Why the webhook's last notice was not delivered.
    pub webhook_fault: Arc<arc_swap::ArcSwapOption<String>>,
}

impl Services {
    pub(super) fn verdicts<'a>(&'a self, session: &'a Session<'a>) -> Verdicts<'a> {
        Verdicts { store: &self.store, config: &self.config, session }
    }

    pub(super) fn status(&self, census: &Census, agent: Option<&str>) -> anyhow::Result<Status> {
        let fleet = lock(&self.fleet).clone();
        let webhook_fault = self.webhook_fault.load();
        let overview = Overview {
            store: &self.store,
            config: &self.config,
            routing: &self.routing,
            plugins: &self.plugins,
            lost_calls: &self.losses.totals(&self.store, &self.metrics)?,
            fleet: fleet.as_ref(),
            webhook_fault: webhook_fault.as_deref().map(String::as_str),
            is_learning: self.cycles.current().is_some(),
        };
        agent.map_or_else(|| overview.status(census), |agent| overview.status_of(agent, census))
    }

    /// Runs `work` off the async threads, since the store and plugins block.
    pub(super) async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> JsonResult<T> {
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(anyhow::Error::from)?.map(axum::Json)
    }

    /// The same, for work that calls plugins. It yields the processor to the proxy.
    pub(super) async fn with_plugins<T: Send + 'static>(
        self,
        work: impl AsyncFnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> JsonResult<T> {
        let runtime = tokio::runtime::Handle::current();
        let done = plugin::spawn_in_background(move || runtime.block_on(work(&self)));
        done.await.map_err(anyhow::Error::from)?.map(axum::Json)
    }
}
