//! The admin routes. `docs/api.md` describes each.

use std::sync::Mutex;

use crate::config::Config;
use crate::model::FleetReport;
use crate::plugin::{Plugins, Session};
use crate::record::Losses;
use crate::release::{LiveRouting, Verdicts};
use crate::rollout::Environment;
use crate::schedule::{Cycles, Runner, Stages, Turns};
use crate::status::{Census, Counter, Overview, Status};
use crate::sync::lock;
use crate::telemetry::Progress;

mod access;
mod actions;
mod cycle;
mod data;
mod deferred;
mod environment;
mod error;
mod inbox;
mod overview;
mod pages;
mod plugins;
mod prompts;
mod records;
mod review;
mod routes;
mod training;

use std::sync::{Arc, OnceLock};

pub use access::Access;
pub use actions::{Cancellation, Cancelled, Taken};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
pub use cycle::{CycleRequest, Readiness};
pub use data::IMPORT_LIMIT_BYTES;
use error::ApiError;
pub use inbox::Reply;
pub use pages::source as page_source;
pub use prompts::Text;
pub use records::Page;
pub use routes::router;

use crate::plugin;
use crate::record::Recorder;
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::train::Leases;

pub struct Admin {
    pub metrics: Arc<Metrics>,
    pub access: Access,
    /// Empty until the store opens. The probes answer before that.
    pub services: OnceLock<Services>,
}

/// What the routes work with. A handler that takes it answers 503 until the store is open.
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
    fn verdicts<'a>(&'a self, session: &'a Session<'a>) -> Verdicts<'a> {
        Verdicts { store: &self.store, config: &self.config, session }
    }

    fn status(&self, census: &Census) -> anyhow::Result<Status> {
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
        overview.status(census)
    }

    /// Runs `work` off the async threads, since the store and plugins block.
    async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<axum::Json<T>, ApiError> {
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(anyhow::Error::from)?.map(axum::Json)
    }

    /// The same, for work that calls plugins. It yields the processor to the proxy.
    async fn with_plugins<T: Send + 'static>(
        self,
        work: impl AsyncFnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<axum::Json<T>, ApiError> {
        let runtime = tokio::runtime::Handle::current();
        self.blocking(move |services| plugin::in_background(|| runtime.block_on(work(services)))?).await
    }
}

impl FromRequestParts<Arc<Admin>> for Services {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, admin: &Arc<Admin>) -> Result<Self, ApiError> {
        admin.services.get().cloned().ok_or_else(ApiError::store_closed)
    }
}
