//! Every route, under the roles that may use it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{any, delete, get, post, put};

use super::records::listed;
use super::{
    Admin, ApiError, Services, access, actions, cycle, data, deferred, environment, error, inbox, overview,
    pages, plugins, prompts, records, review, training,
};
use crate::config::Role::{self, Approver, Feedback, Read, Trainer};
use crate::model::*;
use crate::plugin::COMPONENT_LIMIT_BYTES;
use crate::store::StoreError;

type Routes = Router<Arc<Admin>>;

/// A fleet's sidecar keeps nothing, so it has only the routes that pass something on to the learner.
pub fn router(admin: Arc<Admin>, is_fleet_sidecar: bool) -> Router {
    let open_to = |roles: &'static [Role], routes: Routes| {
        routes.route_layer(from_fn_with_state((admin.clone(), roles), access::guard))
    };
    let everywhere = Routes::new()
        .merge(open_to(&[Feedback], Routes::new().route("/feedback", post(deferred::feedback))))
        .merge(open_to(&[], Routes::new().route("/forget", post(deferred::forget))))
        .merge(open_to(&[Read, Approver, Trainer], Routes::new().route("/progress", get(records::progress))));
    let api = if is_fleet_sidecar {
        let advice =
            "a fleet's sidecar takes only `feedback` and `forget`; ask its learner, as with --admin-url";
        everywhere.route("/{*rest}", any(async move || ApiError::new(StatusCode::CONFLICT, advice)))
    } else {
        everywhere
            .merge(open_to(&[Read, Approver], reading()))
            .merge(open_to(&[Read, Approver, Trainer], reading_for_training()))
            .merge(open_to(&[Trainer], training()))
            .merge(open_to(&[Approver], ruling()))
            .merge(open_to(&[], administering()))
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async |State(admin): State<Arc<Admin>>| admin.metrics.render()))
        .merge(pages::routes())
        .nest("/api/v1", api)
        .layer(map_response(error::as_json))
        .with_state(admin)
}

async fn ready(services: Services) -> Result<&'static str, ApiError> {
    if services.store.is_failing() { Err(StoreError::Failing.into()) } else { Ok("ready\n") }
}

fn reading() -> Routes {
    Routes::new()
        .route("/status", get(overview::status))
        .route("/timeline", get(overview::timeline))
        .route("/search/episodes", get(overview::episodes))
        .route("/search/tasks", get(overview::tasks))
        .route("/inbox", get(inbox::list))
        .route("/calls", get(records::calls))
        .route("/calls/{id}", get(records::call))
        .route("/episodes", get(records::episodes))
        .route("/episodes/{id}", get(records::episode))
        .route("/tasks", get(records::tasks))
        .route("/refused-tasks", get(records::refused_tasks))
        .route("/doubts", get(review::doubts))
        .route("/modes", get(review::modes))
        .route("/modes/{id}", get(review::mode))
        .route("/verdicts", get(records::verdicts))
        .route("/verdicts/{id}", get(records::one::<Verdict>))
        .route("/verdicts/{id}/tasks/{task}", get(review::side_by_side))
        .route("/promotions/{id}", get(review::promotion))
        .route("/hacks", get(records::list::<Hack>))
        .route("/hacks/{id}", get(records::hack))
        .route("/explain/{id}", get(records::explain))
        .route("/runs/{id}/log", get(plugins::log))
        .route("/plugins", get(plugins::list))
        .route("/steps", get(records::list::<TrainingStep>))
        .route("/batches/{id}/steps", get(records::steps))
        .route("/checkpoints/{id}/diff", get(prompts::diff))
        .route("/jobs/{job}/dry-run", get(actions::dry_run))
        .route("/export/{what}", get(data::export))
        .merge(listed::<Rollout>("/rollouts"))
        .merge(listed::<Fit>("/fits"))
        .merge(listed::<Judge>("/judges"))
        .merge(listed::<Rubric>("/rubrics"))
        .merge(listed::<World>("/worlds"))
        .merge(listed::<Release>("/releases"))
        .merge(listed::<Version>("/versions"))
        .merge(listed::<Run>("/runs"))
        .merge(listed::<Pilot>("/pilots"))
}

fn reading_for_training() -> Routes {
    Routes::new()
        .route("/tasks/{id}", get(records::task))
        .route("/checkpoints/{id}/files/{name}", get(training::file))
        .route("/env/openapi.json", get(environment::openapi))
        .merge(listed::<Batch>("/batches"))
        .merge(listed::<Checkpoint>("/checkpoints"))
}

fn training() -> Routes {
    let adapter_limit = DefaultBodyLimit::max(training::ADAPTER_LIMIT_BYTES);
    Routes::new()
        .route("/leases", post(training::lease))
        .route("/env/reset", post(environment::reset))
        .route("/env/step", post(environment::step))
        .route("/env/score", post(environment::score))
        .route("/env/compare", post(environment::compare))
        .route("/env/replay", post(environment::replay))
        .route("/batches/{id}/steps", post(training::report))
        .route("/batches/{id}/failure", post(training::report_failure))
        .route("/batches/{id}/checkpoint", post(training::register).layer(adapter_limit))
        .route("/batches/{id}/prompt", post(prompts::register))
        .route("/batches/{id}/prompt/rollouts", post(prompts::rollouts))
        .route("/batches/{id}/prompt/reflection", post(prompts::reflect))
}

fn ruling() -> Routes {
    Routes::new()
        .route("/inbox/{id}", post(inbox::answer))
        .route("/labels", post(review::label))
        .route("/rubrics/{id}/approve", post(review::approve))
        .route("/rubrics/{id}/retire", post(review::retire))
        .route("/rubrics/{id}/edit", post(review::edit))
        .route("/releases", post(actions::release))
}

fn administering() -> Routes {
    let component_limit = DefaultBodyLimit::max(COMPONENT_LIMIT_BYTES + 1);
    Routes::new()
        .route("/doctor", post(overview::doctor))
        .route("/jobs/{job}/runs", post(actions::run))
        .route("/cancel", post(actions::cancel))
        .route("/cycle", post(cycle::begin))
        .route("/cycle/jobs/{job}/runs", post(cycle::run))
        .route("/cycle/agenda", get(cycle::agenda))
        .route("/cycle/queue", get(cycle::queue))
        .route("/cycle/next-gate", get(cycle::next_gate))
        .route("/cycle/readiness", post(cycle::readiness))
        .route("/cycle/stalls", get(cycle::stalls))
        .route("/evals", post(environment::eval))
        .route("/evals/dry-run", post(environment::eval_dry_run))
        .route("/runs/{id}/replay", post(plugins::replay).layer(component_limit))
        .route("/plugins/{name}", put(plugins::add).layer(component_limit))
        .route("/plugins/{name}", delete(plugins::remove))
        .route("/plugins/{name}/test", post(plugins::test).layer(component_limit))
        .route("/import", post(data::import).layer(DefaultBodyLimit::max(data::IMPORT_LIMIT_BYTES)))
        .route("/backup", get(data::backup))
        .route("/restore", post(data::restore))
}
