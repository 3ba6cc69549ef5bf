//! Every route, under the roles that may use it.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::any;
use axum::{Extension, Router};

use super::admin::{Admin, guard};
use super::error::{self, ApiError};
use super::openapi::{self, Served};
use super::records::{self, list, one};
use super::route::{Route, delete, get, post, put};
use super::{
    actions, bodies, cycle, data, deferred, environment, ids, inbox, lessons, overview, pages, plugins,
    probes, prompts, review, traces, training,
};
use crate::config::Role::{self, Approver, Feedback, Read, Traces, Trainer};
use crate::model;
use crate::plugin::COMPONENT_LIMIT_BYTES;

const CONFLICT: StatusCode = StatusCode::CONFLICT;
const NOT_FOUND: StatusCode = StatusCode::NOT_FOUND;
const UNAVAILABLE: StatusCode = StatusCode::SERVICE_UNAVAILABLE;
const BUSY: &str = "Other work did not give way in time.";

/// A fleet's sidecar keeps nothing, so it has only the routes that pass something on to the learner.
pub fn router(admin: Arc<Admin>, is_fleet_sidecar: bool) -> Router {
    let mut groups: Vec<(&'static [Role], Vec<Route>)> =
        vec![(&[Feedback], giving_feedback()), (&[], forgetting()), (&[Read, Approver, Trainer], watching())];
    let mut api = Router::new();
    let mut otlp = Router::new();
    if is_fleet_sidecar {
        let advice =
            "a fleet's sidecar takes only `feedback` and `forget`; ask its learner, as with --admin-url";
        api = api.route("/{*rest}", any(async move || ApiError::conflict(advice)));
    } else {
        groups.push((&[Read, Approver], reading()));
        groups.push((&[Read, Approver, Trainer], reading_for_training()));
        groups.push((&[Trainer], training()));
        groups.push((&[Trainer], playing()));
        groups.push((&[Approver], ruling()));
        groups.push((&[], administering()));
        groups.push((&[], learning()));
        groups.push((&[Traces], vec![receiving()]));
        // Where an exporter looks for it, given only the address.
        let guarded = from_fn_with_state((admin.clone(), &[Traces][..]), guard);
        otlp = otlp.route("/v1/traces", receiving().handler).route_layer(guarded);
    }
    let mut served = Vec::new();
    let mut serve = |roles, routes: Vec<Route>| {
        routes.into_iter().fold(Router::new(), |router, Route { handler, description }| {
            let router = router.route(description.path, handler);
            served.push(Served { description, roles });
            router
        })
    };
    let probes = serve(None, probing());
    for (roles, routes) in groups {
        api = api
            .merge(serve(Some(roles), routes).route_layer(from_fn_with_state((admin.clone(), roles), guard)));
    }
    probes
        .merge(otlp)
        .merge(pages::routes())
        .nest(openapi::PREFIX, api)
        .fallback(pages::not_found)
        .layer(Extension(Arc::<[Served]>::from(served)))
        .layer(map_response(error::as_json))
        .with_state(admin)
}

fn probing() -> Vec<Route> {
    vec![
        get("/healthz", probes::health, "Check that the process runs"),
        get("/readyz", probes::ready, "Check that the store is open and takes writes"),
        get("/metrics", probes::metrics, "Read the metrics, as Prometheus text"),
    ]
}

fn giving_feedback() -> Vec<Route> {
    vec![
        post("/feedback", deferred::feedback, "Give feedback on a call or an episode")
            .fails(NOT_FOUND, "There is no such call or episode."),
    ]
}

fn forgetting() -> Vec<Route> {
    vec![
        post("/forget", deferred::forget, "Erase a user, an episode or a document, and all that came of it")
            .fails(NOT_FOUND, "Nothing has that name.")
            .fails(CONFLICT, BUSY),
    ]
}

fn watching() -> Vec<Route> {
    vec![get("/progress", records::progress, "Show how far the running job is with its current step")]
}

fn reading() -> Vec<Route> {
    vec![
        get("/status", overview::status, "Show where the loop stands, and why it has stalled"),
        get("/timeline", overview::timeline, "Show the failure rates of up to 60 periods, and the releases"),
        get("/agents", overview::agents, "List the agents that have an episode or a task"),
        get("/usage", overview::usage, "Show the agents' calls, tokens, cost, latency and errors over time")
            .details("It reads every stored call. Above 5,000, a count is kept for a minute or more."),
        get("/search/episodes", overview::episodes, "Find episodes, newest first, 25 at a time")
            .details("With `text`, a page may be short or empty, and may repeat an episode."),
        get("/search/tasks", overview::tasks, "Find tasks, 25 at a time"),
        get("/inbox", inbox::list, "List the first five questions of each kind"),
        get("/questions", inbox::questions, "List every question for a person, 25 at a time"),
        get("/lessons", lessons::list, "Find lessons, 25 at a time")
            .fails(NOT_FOUND, "There is no such checkpoint."),
        get("/lessons/{id}", lessons::one, "Show a task's lesson, and what striking it would do"),
        get("/calls", records::calls, "List calls"),
        get("/calls/{id}", records::call, "Show a call"),
        get("/episodes", records::episodes, "List episodes"),
        get("/episodes/{id}", records::episode, "Show an episode, with its messages"),
        get("/tasks", records::tasks, "List the tasks in use"),
        get("/refused-tasks", records::refused_tasks, "List the tasks that failed a check"),
        get("/doubts", review::doubts, "List the episodes that a person should look at"),
        get("/modes", review::modes, "List the failure modes that some episode has failed in"),
        get("/modes/{id}", review::mode, "Show a failure mode, with excerpts"),
        get("/verdicts", list::<model::Verdict, bodies::VerdictSummary>, "List verdicts"),
        get("/verdicts/{id}", one::<model::Verdict, bodies::Verdict>, "Show a verdict, by its candidate"),
        get("/verdicts/{id}/tasks/{task}", review::side_by_side, "Show both sides' rollouts of a task"),
        get("/promotions/{id}", review::promotion, "Show a checkpoint's verdict, releases and origins"),
        get("/hacks", list::<model::Hack, bodies::Hack>, "List hacks"),
        get("/hacks/{id}", records::hack, "Show a hack, with its task's opening and reference"),
        get("/ids", ids::matching, "Find ids by a part of them"),
        get("/explain/{id}", records::explain, "Show what a record was made from, and what it led to"),
        get("/runs/{id}/log", plugins::log, "List a run's plugin calls that logged something or failed")
            .fails(StatusCode::BAD_REQUEST, "The run has not finished, or its journal cannot be read."),
        get("/plugins", plugins::list, "List plugins"),
        get("/steps", list::<model::TrainingStep, bodies::TrainingStep>, "List every batch's steps"),
        get("/batches/{id}/steps", records::steps, "List a batch's steps"),
        get(
            "/checkpoints/{id}/diff",
            prompts::diff,
            "Show how a checkpoint changes the prompt or the examples",
        )
        .fails(StatusCode::BAD_REQUEST, "The checkpoint is not a prompt."),
        get("/jobs/{job}/dry-run", actions::dry_run, "Forecast a job's calls, tokens and cost"),
        get("/export/{what}", data::export, "Export traffic or a data set")
            .details("A failure part-way breaks the stream."),
        get("/rollouts", list::<model::Rollout, bodies::Rollout>, "List rollouts"),
        get("/rollouts/{id}", one::<model::Rollout, bodies::Rollout>, "Show a rollout"),
        get("/fits", list::<model::Fit, bodies::Fit>, "List fits"),
        get("/fits/{id}", one::<model::Fit, bodies::Fit>, "Show a fit, by its agent"),
        get("/judges", list::<model::Judge, bodies::Judge>, "List judges"),
        get("/judges/{id}", one::<model::Judge, bodies::Judge>, "Show a judge, by its name"),
        get("/rubrics", list::<model::Rubric, bodies::Rubric>, "List rubrics"),
        get("/rubrics/{id}", one::<model::Rubric, bodies::Rubric>, "Show a rubric"),
        get("/rubrics/{id}/dry-run", review::dry_run, "Count what each decision on a rubric would withdraw"),
        get("/worlds", list::<model::World, bodies::World>, "List worlds"),
        get("/worlds/{id}", one::<model::World, bodies::World>, "Show a world"),
        get("/releases", list::<model::Release, bodies::Release>, "List releases"),
        get("/releases/{id}", one::<model::Release, bodies::Release>, "Show a release"),
        get("/versions", list::<model::Version, bodies::Version>, "List agents' versions"),
        get("/versions/{id}", one::<model::Version, bodies::Version>, "Show a version"),
        get("/runs", list::<model::Run, bodies::Run>, "List runs of jobs"),
        get("/runs/{id}", one::<model::Run, bodies::Run>, "Show a run"),
        get("/pilots", list::<model::Pilot, bodies::Pilot>, "List pilots"),
        get("/pilots/{id}", one::<model::Pilot, bodies::Pilot>, "Show a pilot, by its batch"),
    ]
}

fn reading_for_training() -> Vec<Route> {
    vec![
        get("/tasks/{id}", records::task, "Show a task"),
        get("/batches", list::<model::Batch, bodies::Batch>, "List batches"),
        get("/batches/{id}", one::<model::Batch, bodies::Batch>, "Show a batch"),
        get("/checkpoints", list::<model::Checkpoint, bodies::Checkpoint>, "List checkpoints"),
        get("/checkpoints/{id}", one::<model::Checkpoint, bodies::Checkpoint>, "Show a checkpoint"),
        get("/checkpoints/{id}/files/{name}", training::file, "Download a file of an adapter"),
        get("/openapi.json", openapi::of_api, "Describe the whole API"),
        get("/env/openapi.json", openapi::of_environment, "Describe the environment's routes"),
    ]
}

fn training() -> Vec<Route> {
    let of_a_leased_batch = [
        post("/batches/{id}/steps", training::report_step, "Report an optimiser's step")
            .details("A step counts once. A worker that takes a batch over starts again from step 1."),
        post("/batches/{id}/failure", training::report_failure, "Give up on a batch, and end its lease"),
        post("/batches/{id}/checkpoint", training::register, "Upload the adapter that a batch trained")
            .body_limit(training::ADAPTER_LIMIT_BYTES),
        post("/batches/{id}/prompt", prompts::register, "Register the prompt that a batch led to"),
        post("/batches/{id}/prompt/rollouts", prompts::rollouts, "Try a prompt on some of a batch's tasks"),
        post("/batches/{id}/prompt/reflection", prompts::reflect, "Ask the model that reflects")
            .fails(UNAVAILABLE, "The store or the model failed; try again."),
    ];
    let mut routes = vec![post("/leases", training::lease, "Lease a batch, or renew the lease")];
    routes.extend(of_a_leased_batch.map(|route| {
        route
            .fails(NOT_FOUND, "There is no such batch, or it was withdrawn.")
            .fails(CONFLICT, "The batch is another worker's, or has its checkpoint.")
    }));
    routes
}

fn playing() -> Vec<Route> {
    let routes = [
        post("/env/reset", environment::reset, "Begin a rollout").named("reset").details(
            "Gives the task's opening. An id that is in use must come with the same task, seed and hinted.",
        ),
        post("/env/step", environment::step, "Give one reply, and get the world's answer")
            .named("step")
            .details("A turn that was taken gives its answer again, if the message is the same.")
            .fails(StatusCode::BAD_REQUEST, "The body is not JSON, or the message is not the assistant's."),
        post("/env/score", environment::score, "Score a rollout that is done")
            .named("score")
            .details("Asking again retries a null reward. Leave a null reward out; never count it as 0."),
        post(
            "/env/compare",
            environment::compare,
            "Have a judge score rollouts of one training task against each other",
        )
        .named("compare")
        .details("The scores mean nothing outside their group, and are not stored."),
        post(
            "/env/observe",
            environment::observe,
            "Ask the learnt worlds about the calls that ended a task of one turn",
        )
        .named("observe")
        .details("It is for a loss on what tools return. Nothing is stored, and the reward does not change."),
        post("/env/replay", environment::replay, "Play a finished rollout's replies again")
            .named("replay")
            .details("It uses today's worlds and scorers, and the rollout's own seed. Nothing is stored."),
    ];
    Vec::from(routes.map(|route| {
        route
            .fails(NOT_FOUND, "There is no such task or rollout.")
            .fails(CONFLICT, "The request does not fit the rollout as it stands.")
            .fails(UNAVAILABLE, "The store, a world or a sandbox failed. Nothing was stored; try again.")
    }))
}

fn ruling() -> Vec<Route> {
    let decided = "Its mode has a decision after `decided_at`, or other work did not give way in time.";
    vec![
        post("/inbox/{id}", inbox::answer, "Answer a question")
            .fails(CONFLICT, "Another answer was given and `change` is not true, or the act is not open."),
        post("/inbox/{id}/undo", inbox::undo, "Take back an answer on an episode, a rubric or a hack")
            .fails(CONFLICT, "That is not the answer now."),
        post(
            "/lessons/{id}/strike",
            lessons::strike,
            "Take a task's lesson out of training and of the gates",
        )
        .fails(StatusCode::BAD_REQUEST, "The task is from an eval set.")
        .fails(CONFLICT, BUSY),
        post("/lessons/{id}/restore", lessons::restore, "Put a struck lesson back in use")
            .fails(StatusCode::BAD_REQUEST, "The task is from an eval set.")
            .fails(CONFLICT, BUSY),
        post("/labels", review::label, "Label an episode, or take its label away")
            .fails(NOT_FOUND, "There is no such episode.")
            .fails(CONFLICT, "The label is no longer `was`."),
        post("/rubrics/{id}/approve", review::approve, "Approve a rubric").fails(CONFLICT, decided),
        post("/rubrics/{id}/retire", review::retire, "Retire a rubric").fails(CONFLICT, decided),
        post("/rubrics/{id}/edit", review::edit, "Make a new version of a rubric").fails(CONFLICT, decided),
        post("/rubrics/{id}/undo", review::undo, "Take back the last decision on a version").fails(
            CONFLICT,
            "There is none, a later one came after `decided_at`, or other work did not give way.",
        ),
        post("/releases", actions::release, "Promote, roll back, pin, unpin, approve or decline")
            .details("`by` and `reason` may have up to 4,000 bytes. A token's name stands for `by`.")
            .fails(NOT_FOUND, "There is no such checkpoint.")
            .fails(CONFLICT, "The error names the obstacle."),
    ]
}

fn receiving() -> Route {
    post("/traces", traces::receive, "Record the model calls among spans")
        .details("OTLP over HTTP, in protobuf or JSON. It is also served at `/v1/traces`, with no prefix.")
        .body_limit(crate::wire::MAX_BODY_BYTES)
        .fails(StatusCode::UNSUPPORTED_MEDIA_TYPE, "The content type is neither protobuf nor JSON.")
}

fn administering() -> Vec<Route> {
    // With one byte more, a component that is too large gets the plugins' own message.
    let component_limit = COMPONENT_LIMIT_BYTES + 1;
    vec![
        post("/doctor", overview::doctor, "Check each part of the setup"),
        post("/jobs/{job}/runs", actions::run, "Run a job, and wait for its end"),
        post("/cancel", actions::cancel, "Stop the running job or evaluation"),
        post("/evals", environment::eval, "Evaluate one policy, or compare two")
            .fails(NOT_FOUND, "There is no such batch or checkpoint.")
            .fails(CONFLICT, "It was stopped. The same request resumes it."),
        post("/evals/dry-run", environment::eval_dry_run, "Forecast an evaluation's calls, tokens and cost")
            .fails(NOT_FOUND, "There is no such batch or checkpoint."),
        post("/runs/{id}/replay", plugins::replay, "Make a run's plugin calls again")
            .body_limit(component_limit),
        put("/plugins/{name}", plugins::add, "Add the component in the body").body_limit(component_limit),
        delete("/plugins/{name}", plugins::remove, "Remove a plugin that was added")
            .fails(StatusCode::BAD_REQUEST, "It cannot be removed."),
        post("/plugins/{name}/test", plugins::test, "Try the miner in the body on the latest episodes")
            .body_limit(component_limit),
        post("/import", data::import, "Import logs, as JSON Lines").body_limit(data::IMPORT_LIMIT_BYTES),
        get("/backup", data::backup, "Download a backup"),
        post("/restore", data::restore, "Restore the backup in the body").fails(CONFLICT, BUSY),
    ]
}

fn learning() -> Vec<Route> {
    let no_cycle = "No cycle is under way.";
    vec![
        post("/cycle", cycle::begin, "Begin a cycle of `outrigger learn`")
            .details(
                "The body never ends, and must not be buffered. The cycle lasts until the caller hangs up.",
            )
            .fails(CONFLICT, "A cycle is under way."),
        post("/cycle/jobs/{job}/runs", cycle::run, "Run a job, which stops if the cycle ends")
            .fails(CONFLICT, no_cycle),
        get("/cycle/agenda", cycle::agenda, "Show what the cycle can do").fails(CONFLICT, no_cycle),
        get("/cycle/queue", cycle::queue, "List the batches that lack a checkpoint"),
        get("/cycle/next-gate", cycle::next_gate, "Forecast the gate for checkpoints not yet trained"),
        post("/cycle/readiness", cycle::readiness, "Check that a target can be trained and served")
            .fails(CONFLICT, no_cycle),
        get("/cycle/stalls", cycle::stalls, "List the stalls of `/status`, counted anew"),
    ]
}
