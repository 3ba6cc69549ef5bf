//! The admin routes. `docs/api.md` describes each.

mod access;
mod actions;
mod cycle;
mod data;
mod environment;
mod errands;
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

use crate::ops::Counter;
use crate::plugin;
use crate::record::Recorder;
use crate::schedule::Runner;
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
    pub runner: Arc<Runner>,
    pub recorder: Arc<Recorder>,
    pub leases: Arc<Leases>,
    pub counter: Arc<Counter>,
}

impl Services {
    fn store(&self) -> &Store {
        &self.runner.store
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
        work: impl AsyncFnOnce(&Runner) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<axum::Json<T>, ApiError> {
        let runtime = tokio::runtime::Handle::current();
        self.blocking(move |services| plugin::in_background(|| runtime.block_on(work(&services.runner)))?)
            .await
    }
}

impl FromRequestParts<Arc<Admin>> for Services {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, admin: &Arc<Admin>) -> Result<Self, ApiError> {
        admin.services.get().cloned().ok_or_else(ApiError::store_closed)
    }
}
