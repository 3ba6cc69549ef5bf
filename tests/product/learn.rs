//! `outrigger learn`, with the scripted model and a scripted worker.

use serde_json::{Value, json};

use crate::support::learning_loop::{CONFIG, PROMOTE, signed, traffic};
use crate::support::scripted_model::ScriptedModel;
use crate::support::scripted_python::{Learning, commands};
use crate::support::{Sidecar, Site, assert_says, eventually, hotel, scripted_trainer as trainer};

fn better() -> Value {
    json!({"dim": "dim", "warm": "warm"})
}

/// A sidecar that has seen the hotel's traffic, and run no job.
fn served(more_config: &str) -> (Site, ScriptedModel, Sidecar) {
    let site = Site::new(&format!("{CONFIG}{more_config}"));
    let model = ScriptedModel::start();
    let sidecar = site.serve(&model.url);
    traffic(&sidecar);
    model.script().requests.clear();
    (site, model, sidecar)
}

/// The same from a log, with no sidecar.
fn imported(more_config: &str) -> (Site, ScriptedModel) {
    let model = ScriptedModel::start();
    let site = Site::new(&format!("upstream = '{}'\n{CONFIG}{more_config}", model.url));
    site.import(&[hotel::corrected_episodes("dim", 0..60), hotel::good_episodes(100..140)].concat());
    (site, model)
}

fn next_stall(site: &Site) -> Value {
    site.rows("status")[0]["stalls"][0].take()
}

#[test]
fn one_command_takes_a_sidecars_traffic_to_a_live_checkpoint() {
    let (site, _model, sidecar) = served(PROMOTE);
    let mut learning = Learning::start(&site, &["--", "--steps", "3"]);
    let worker = learning.worker();
    assert!(worker.arguments.ends_with(&["--steps".into(), "3".into()]));
    assert!(!commands(&site).contains(&worker.token), "the secret is on a command line");
    worker.train(&better());

    let said = learning.ends_with(0);
    let in_order = [
        "[mine]",
        "mine: ",
        "draft: ",
        "simulate: ",
        "synthesize: ",
        "will spend",
        "new rollouts on",
        "calibrate: ",
        "curate: ",
        "train: ",
        "mean reward 0.75",
        "gate: ",
        "it is now live",
        "\npromote: ",
    ];
    assert!(in_order.map(|words| said.find(words).expect(words)).is_sorted(), "{said}");
    assert!(hotel::visit(&sidecar, "dim", 999));
    assert_says(Learning::start(&site, &[]).ends_with(1), "nothing to learn");
    assert_eq!(commands(&site).matches("-m venv").count(), 1);
}

#[test]
fn it_reads_the_episodes_that_have_only_just_ended() {
    let site = Site::new("judges.own_model = false");
    let model = ScriptedModel::start();
    let sidecar = site.serve(&model.url);
    hotel::visit(&sidecar, "dim", 1);
    assert_says(site.run(&["run", "mine"]), "1 are open");
    assert_says(&next_stall(&site)["fix"], "`outrigger learn` reads them now");
    assert_says(Learning::start(&site, &[]).ends_with(1), "mined 1 episodes: 1 with failures");

    hotel::visit(&sidecar, "dim", 2);
    assert_says(site.run(&["run", "mine"]), "1 are open");
}

#[test]
fn with_no_sidecar_its_worker_gets_in_and_a_pass_waits_while_promotion_is_off() {
    let (site, _model) = imported("tokens.other = { roles = ['read'], env = 'UNSET' }");
    let mut learning = Learning::start(&site, &[]);
    learning.worker().train(&better());
    assert_says(learning.ends_with(0), "fix: `outrigger promote ");
    assert!(site.live().is_empty());
}

#[test]
fn promote_needs_no_id_where_one_checkpoint_has_passed() {
    let (site, _model) = imported("agents.night.path_prefix = '/night'");
    let log = hotel::corrected_episodes("dim", 300..360).into_iter().map(|it| format!("{it}\n"));
    site.write("night.jsonl", &log.collect::<String>());
    site.run(&["import", "night.jsonl", "--agent", "night"]);
    let promote = signed(&["promote", "--now"]);
    assert_says(site.fail(&promote), "no checkpoint has passed the gates");

    let mut learning = Learning::start(&site, &[]);
    learning.worker().train(&better());
    learning.worker().train(&better());
    learning.ends_with(0);
    let checkpoints = site.rows("checkpoints");
    let passed = [0, 1].map(|index| checkpoints[index]["id"].as_str().unwrap());
    let refusal = site.fail(&promote);
    assert!(passed.iter().all(|id| refusal.contains(id)), "{refusal}");
    assert_says(site.fail(&signed(&["promote", "--force"])), "<CHECKPOINT>");
    assert!(site.live().is_empty());

    site.run(&signed(&["promote", "--now", passed[0]]));
    assert_says(site.run(&promote), passed[1]);
    assert_eq!(site.live().len(), 2);
    assert_says(site.fail(&promote), "no checkpoint has passed the gates");
}

#[test]
fn the_server_that_a_stopped_sidecar_was_given_is_remembered() {
    let (site, _model, sidecar) = served("");
    sidecar.terminate();
    sidecar.await_exit();
    site.run_jobs(&["mine", "draft", "synthesize"]);
    let output = site.command(&["run", "calibrate"]).env_remove("OUTRIGGER_CONFIG").output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn any_other_verdict_ends_with_1() {
    let (site, _model) = imported(PROMOTE);
    let mut learning = Learning::start(&site, &[]);
    learning.worker().train(&json!({"dim": "warm", "lock": "warm"}));
    let said = learning.ends_with(1);
    assert_says(&said, "against the base model");
    assert_says(&said, " fix: ");
    assert!(site.live().is_empty());
}

#[test]
fn with_nothing_to_learn_it_says_why_and_installs_nothing() {
    let site = Site::new("");
    assert_says(Learning::start(&site, &[]).ends_with(1), "`outrigger import`");
    site.import(&hotel::good_episodes(0..5));
    let said = Learning::start(&site, &[]).ends_with(1);
    assert_says(&said, "training tasks, and a batch needs ");
    assert_says(&said, "next: ");
    assert!(site.rows("runs").iter().all(|run| run["job"] != "calibrate"));
    assert_eq!(commands(&site), "");
}

#[test]
fn a_dry_run_gives_the_spending_and_runs_nothing() {
    let (site, model) = imported("rollouts.input_price = 1000\nrollouts.output_price = 1000");
    assert_says(Learning::start(&site, &["--dry-run"]).ends_with(0), "the 0 tasks that exist");
    assert!(site.rows("runs").is_empty());

    site.run_jobs(&["mine", "draft", "synthesize"]);
    let said = Learning::start(&site, &["--dry-run"]).ends_with(0);
    let tasks = site.rows("tasks");
    let held_out = tasks.iter().filter(|task| task["split"] != "train").count();
    let training = tasks.len() - held_out;
    // Three kinds of request are lacking, and one is common. Each anchor is written, and then answered.
    let anchors = 3 * 24 + 12;
    assert_says(&said, &format!("calibrate   {} new rollouts on {training} tasks", 2 * (training + anchors)));
    assert_says(&said, &format!("up to {} new rollouts on {held_out} tasks", 2 * held_out));
    assert!(model.script().requests.is_empty() && commands(&site).is_empty());
}

#[test]
fn what_would_fail_later_is_found_before_a_rollout_is_spent() {
    for (config, cause) in [
        ("train.weights.base = 'org/missing'", "under [train.weights]"),
        ("train.chat_template = 'none.jinja'", "train.chat_template names"),
    ] {
        let (site, model) = imported(config);
        assert_says(Learning::start(&site, &[]).ends_with(2), cause);
        assert!(model.script().requests.is_empty());
    }

    let (site, _model) = imported("");
    let listing = axum::routing::get(async || axum::Json(json!({"data": [{"id": "base"}]})));
    let without_adapters = crate::support::serve(axum::Router::new().route("/v1/models", listing));
    site.write("outrigger.toml", &format!("upstream = '{without_adapters}'\n{CONFIG}"));
    assert_says(
        Learning::start(&site, &["--method", "grpo"]).ends_with(2),
        "cannot learn yet: upstream: adapters",
    );
    assert!(site.rows("runs").iter().all(|run| run["job"] != "calibrate") && commands(&site).is_empty());
}

#[test]
fn the_method_holds_for_every_job_while_it_runs_and_no_longer() {
    let (site, _model, _sidecar) = served(PROMOTE);
    let mut learning = Learning::start(&site, &["--method", "sft"]);
    let worker = learning.worker();
    let batch = worker.lease();
    assert_eq!(batch["method"]["name"], "sft");
    site.run_jobs(&["curate"]);
    assert_eq!(worker.lease()["id"], batch["id"]);
    assert_says(Learning::start(&site, &[]).ends_with(2), "another `outrigger learn` is running");

    drop(learning);
    eventually("the config's method", || {
        site.run_jobs(&["curate"]);
        (site.rows("batches")[0]["method"]["name"] == "grpo").then_some(())
    });
}

#[test]
fn the_method_prompt_needs_no_torch_and_no_weights() {
    let (site, _model) = imported(PROMOTE);
    let mut learning = Learning::start(&site, &["--method", "prompt"]);
    let worker = learning.worker();
    let batch = worker.lease();
    let passages = vec!["Always dim."; batch["method"]["seed"]["passages"].as_array().unwrap().len()];
    let route = format!("batches/{}/prompt", batch["id"].as_str().unwrap());
    let checkpoint = worker.post(&route, json!({"passages": passages}));
    worker.announce(&checkpoint);
    learning.ends_with(0);
    let commands = commands(&site);
    assert!(commands.contains("httpx2") && !commands.contains("torch") && !commands.contains("download"));
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_worker_that_is_running_is_left_to_train_and_its_failure_is_an_error() {
    let (site, _model, sidecar) = served(PROMOTE);
    // So that little time passes between the worker's request and `learn`'s look for one.
    site.run_jobs(&["mine", "draft", "simulate", "synthesize", "calibrate"]);
    sidecar.post("leases", &json!({"worker": "scripted"}));
    let mut learning = Learning::start(&site, &[]);
    learning.await_words("[train]");
    let batch = trainer::lease(&sidecar);
    learning.await_words("The worker \"scripted\" is training");
    let failure = format!("batches/{}/failure", batch["id"].as_str().unwrap());
    sidecar.post(&failure, &json!({"worker": "scripted", "message": "out of memory"}));
    assert_says(learning.ends_with(2), "out of memory");

    trainer::lease(&sidecar);
    let mut learning = Learning::start(&site, &[]);
    learning.await_words("The worker \"scripted\" is training");
    let checkpoint = trainer::register(&sidecar, &batch, &better());
    learning.ends_with(0);
    assert_eq!(site.live(), [checkpoint]);
    assert_eq!(commands(&site), "");
}

#[test]
fn a_worker_that_dies_is_an_error_and_the_next_run_takes_up_its_batch() {
    let (site, _model) = imported(PROMOTE);
    let mut learning = Learning::start(&site, &[]);
    let worker = learning.worker();
    let batch = worker.lease();
    worker.end("echo 'the disk is full' >&2; kill -9 $$");
    assert_says(learning.ends_with(2), "the disk is full");
    assert_says(&next_stall(&site)["cause"], "the disk is full");

    let mut learning = Learning::start(&site, &[]);
    learning.worker().end("exit 0");
    assert_says(learning.ends_with(2), "the worker gave no checkpoint");

    let mut learning = Learning::start(&site, &[]);
    assert_eq!(learning.worker().train(&better())["id"], batch["id"]);
    learning.ends_with(0);
    assert_ne!(next_stall(&site)["kind"], "trainer-failed");
}

#[test]
fn ctrl_c_stops_the_worker_and_the_next_run_gates_a_checkpoint_that_was_left() {
    let (site, _model, sidecar) = served(&format!("{PROMOTE}train.lease = '0s'"));
    let mut learning = Learning::start(&site, &[]);
    let worker = learning.worker();
    worker.lease();
    learning.interrupt();
    learning.ends_with(130);
    assert!(rustix::process::test_kill_process(worker.pid).is_err());

    let checkpoint = trainer::register(&sidecar, &trainer::lease(&sidecar), &better());
    Learning::start(&site, &[]).ends_with(0);
    assert_eq!(site.live(), [checkpoint]);
}

#[test]
fn ctrl_c_stops_the_job_that_it_began_in_a_sidecar() {
    let (site, _model) = imported("judges.own_model = false");
    let listing = axum::routing::get(async || axum::Json(json!({"data": [{"id": "base"}]})));
    let never_answers = axum::routing::post(std::future::pending::<()>);
    let routes =
        axum::Router::new().route("/v1/models", listing).route("/v1/chat/completions", never_answers);
    let _sidecar = site.serve(&crate::support::serve(routes));
    let mut learning = Learning::start(&site, &["--method", "prompt"]);
    learning.await_words("[calibrate]");
    let calibration = || site.rows("runs").into_iter().find(|run| run["job"] == "calibrate");
    eventually("calibration", calibration);
    learning.interrupt();
    learning.ends_with(130);
    let run = eventually("its end", || calibration().filter(|run| run["state"] != "running"));
    assert_says(&run["note"], "it was stopped");
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn it_goes_on_through_a_pilot_to_a_verdict() {
    let (site, _model) = imported(&format!("{PROMOTE}train.method = 'sft'\nred_team.enabled = false"));
    let mut learning = Learning::start(&site, &[]);
    learning.worker().train(&json!({"dim": "dim"}));
    learning.ends_with(0);

    site.import(&hotel::corrected_episodes("warm", 200..280));
    let mut learning = Learning::start(&site, &[]);
    assert!(learning.worker().train(&better())["pilot"].is_object());
    assert!(learning.worker().train(&better())["pilot"].is_null());
    assert_says(learning.ends_with(0), "joins the mix");
}

#[test]
fn each_agent_is_trained_and_one_that_does_not_pass_makes_it_1() {
    let (site, _model) = imported(&format!("{PROMOTE}agents.night.path_prefix = '/night'"));
    let log = hotel::corrected_episodes("dim", 300..360).into_iter().map(|it| format!("{it}\n"));
    site.write("night.jsonl", &log.collect::<String>());
    site.run(&["import", "night.jsonl", "--agent", "night"]);
    let mut learning = Learning::start(&site, &[]);
    let first = learning.worker().train(&better());
    let second = learning.worker().train(&json!({"dim": "warm"}));
    assert_ne!(first["agent"], second["agent"]);
    assert_eq!(learning.ends_with(1).matches("against the base model").count(), 2);
    assert_eq!(site.live().len(), 1);
}
