//! The admin routes. `docs/api.md` describes each.

mod access;
mod actions;
mod data;
mod environment;
mod error;
mod inbox;
mod overview;
mod pages;
mod plugins;
mod prompts;
mod records;
mod review;
mod training;

use std::sync::{Arc, OnceLock};

pub use actions::Taken;
use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts, State};
use axum::http::request::Parts;
use axum::routing::{get, post, put};
pub use data::IMPORT_LIMIT_BYTES;
use error::ApiError;
pub use inbox::Reply;
pub use pages::source as page_source;
pub use prompts::Text;
pub use records::Page;

use crate::model::{
    Batch, Checkpoint, Fit, Hack, Judge, Pilot, Release, Rollout, Rubric, Run, TrainingStep, Verdict,
    Version, World,
};
use crate::ops::Counter;
use crate::plugin::{self, COMPONENT_LIMIT_BYTES};
use crate::record::Recorder;
use crate::schedule::Runner;
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::train::Leases;

pub struct Admin {
    pub metrics: Arc<Metrics>,
    /// These two are empty until the store opens. The probes answer before that.
    pub token: OnceLock<String>,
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

pub fn router(admin: Arc<Admin>) -> Router {
    let component_limit = DefaultBodyLimit::max(COMPONENT_LIMIT_BYTES + 1);
    let api = Router::new()
        .route("/status", get(overview::status))
        .route("/timeline", get(overview::timeline))
        .route("/search/episodes", get(overview::episodes))
        .route("/search/tasks", get(overview::tasks))
        .route("/doctor", post(overview::doctor))
        .route("/inbox", get(inbox::list))
        .route("/inbox/{id}", post(inbox::answer))
        .route("/progress", get(records::progress))
        .route("/calls", get(records::calls))
        .route("/calls/{id}", get(records::call))
        .route("/episodes", get(records::episodes))
        .route("/episodes/{id}", get(records::episode))
        .route("/tasks", get(records::tasks))
        .route("/refused-tasks", get(records::refused_tasks))
        .route("/tasks/{id}", get(records::task))
        .nest("/rollouts", records::routes::<Rollout>())
        .route("/labels", post(review::label))
        .route("/reviews", get(review::reviews))
        .route("/modes", get(review::modes))
        .route("/modes/{id}", get(review::mode))
        .nest("/fits", records::routes::<Fit>())
        .nest("/judges", records::routes::<Judge>())
        .nest("/rubrics", records::routes::<Rubric>())
        .route("/rubrics/{id}/approve", post(review::approve))
        .route("/rubrics/{id}/retire", post(review::retire))
        .route("/rubrics/{id}/edit", post(review::edit))
        .nest("/worlds", records::routes::<World>())
        .nest("/batches", records::routes::<Batch>())
        .nest("/checkpoints", records::routes::<Checkpoint>())
        .route("/verdicts", get(records::verdicts))
        .route("/verdicts/{id}", get(records::one::<Verdict>))
        .route("/verdicts/{id}/tasks/{task}", get(review::side_by_side))
        .route("/promotions/{id}", get(review::promotion))
        .nest("/releases", records::routes::<Release>().route("/", post(actions::release)))
        .nest("/versions", records::routes::<Version>())
        .route("/hacks", get(records::list::<Hack>))
        .route("/hacks/{id}", get(records::hack))
        .route("/explain/{id}", get(records::explain))
        .nest("/runs", records::routes::<Run>())
        .route("/runs/{id}/log", get(plugins::log))
        .route("/runs/{id}/replay", post(plugins::replay).layer(component_limit))
        .route("/plugins", get(plugins::list))
        .route("/plugins/{name}", put(plugins::add).delete(plugins::remove).layer(component_limit))
        .route("/plugins/{name}/trial", post(plugins::trial).layer(component_limit))
        .route("/jobs/{job}/runs", post(actions::run))
        .route("/jobs/{job}/dry-run", get(actions::dry_run))
        .route("/import", post(data::import).layer(DefaultBodyLimit::max(IMPORT_LIMIT_BYTES)))
        .route("/export/{what}", get(data::export))
        .route("/feedback", post(data::feedback))
        .route("/forget", post(data::forget))
        .route("/backup", get(data::backup))
        .route("/restore", post(data::restore))
        .route("/env/reset", post(environment::reset))
        .route("/env/step", post(environment::step))
        .route("/env/score", post(environment::score))
        .route("/env/compare", post(environment::compare))
        .route("/env/replay", post(environment::replay))
        .route("/env/openapi.json", get(environment::openapi))
        .route("/evals", post(environment::eval))
        .route("/evals/dry-run", post(environment::eval_dry_run))
        .route("/leases", post(training::lease))
        .route("/steps", get(records::list::<TrainingStep>))
        .nest("/pilots", records::routes::<Pilot>())
        .route("/batches/{id}/steps", get(records::steps).post(training::report))
        .route("/batches/{id}/prompt", post(prompts::register))
        .route("/batches/{id}/prompt/rollouts", post(prompts::rollouts))
        .route("/batches/{id}/prompt/reflection", post(prompts::reflect))
        .route("/checkpoints/{id}/diff", get(prompts::diff))
        .route(
            "/batches/{id}/checkpoint",
            post(training::register).layer(DefaultBodyLimit::max(training::ADAPTER_LIMIT_BYTES)),
        )
        .route("/checkpoints/{id}/files/{name}", get(training::file))
        .layer(axum::middleware::from_fn_with_state(admin.clone(), access::guard));
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async |_: Services| "ready\n"))
        .route("/metrics", get(async |State(admin): State<Arc<Admin>>| admin.metrics.render()))
        .merge(pages::routes())
        .nest("/api/v1", api)
        .layer(axum::middleware::map_response(error::as_json))
        .with_state(admin)
}
