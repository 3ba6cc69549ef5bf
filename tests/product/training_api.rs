//! Calibration and the trainer's routes, on imported episodes.

use serde_json::{Value, json};

use crate::support::learning_loop::Loop;
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, hotel, scripted_trainer as trainer};

fn site_with_tasks(model: &ScriptedModel) -> Site {
    let site = Site::new(&format!("upstream = '{}'\ncurate.min_tasks = 1", model.url));
    site.import(&(0..10).map(|room| hotel::corrected_episode("dim", room)).collect::<Vec<_>>());
    site.run_jobs(&["mine", "draft", "synthesize"]);
    site
}

#[test]
fn a_server_without_n_is_asked_once_for_each_rollout() {
    let model = ScriptedModel::start();
    model.script().refuses_n = true;
    let site = site_with_tasks(&model);
    site.run(&["run", "calibrate"]);
    let task = site.rows("tasks").into_iter().find(|task| task["split"] == "train").unwrap();
    let rewards: Vec<f64> = serde_json::from_value(task["calibration"]["rewards"].clone()).unwrap();
    assert_eq!((rewards.len(), rewards.iter().sum::<f64>()), (4, 2.0));
}

#[test]
fn a_server_that_refuses_leaves_rewards_unknown_and_says_why() {
    let model = ScriptedModel::start();
    let site = site_with_tasks(&model);
    site.write("outrigger.toml", &format!("upstream = '{}/elsewhere'", model.url));
    assert!(
        site.fail(&["run", "calibrate"]).contains("no task could be sampled: the model server answered 404")
    );
    assert!(site.run(&["run", "curate"]).contains("0 of 16 tasks in band"));
    site.write("outrigger.toml", &format!("upstream = '{}'", model.url));
    assert!(site.run(&["run", "calibrate"]).contains("0 too easy, 0 too hard"));
}

#[test]
fn each_step_of_a_rollout_is_safe_to_repeat_and_none_can_be_redone() {
    let model = ScriptedModel::start();
    let site = site_with_tasks(&model);
    let sidecar = site.serve(&model.url);
    let tasks = site.rows("tasks");
    let post = |path, body: &Value| {
        let response = sidecar.post(path, body);
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    let (reset, score) = (json!({"rollout": "r", "task": tasks[0]["id"]}), json!({"rollout": "r"}));
    let step = |tool| json!({"rollout": "r", "turn": 0, "message": hotel::action(tool, hotel::request(&tasks[0]["opening"]).1)});

    assert_eq!(post("env/step", &step("dim")), (404, json!({"error": r#"there is no rollout "r""#})));
    let (_, opening) = post("env/reset", &reset);
    assert_eq!(
        opening,
        json!({"messages": tasks[0]["opening"], "tools": hotel::opening("", 0)["tools"], "sampling": {"temperature": 0}, "turns": 1})
    );
    assert_eq!(post("env/score", &score).0, 409);
    for _ in 0..2 {
        assert_eq!(
            post("env/step", &step("lock")),
            (200, json!({"messages": [], "done": true, "ending": {"kind": "done"}}))
        );
        assert_eq!(post("env/reset", &reset), (200, opening.clone()));
        assert_eq!(post("env/step", &step("dim")).0, 409);
        assert_eq!(post("env/score", &score).1["reward"], 0.0);
    }
    assert_eq!(post("env/reset", &json!({"rollout": "r", "task": tasks[1]["id"]})).0, 409);
    assert!(post("env/reset", &score).1["error"].as_str().unwrap().contains("missing field `task`"));
}

#[test]
fn only_an_adapter_goes_in_and_only_its_files_come_out() {
    let model = ScriptedModel::start();
    let site = site_with_tasks(&model);
    site.run(&["run", "calibrate"]);
    site.run(&["run", "curate"]);
    let sidecar = site.serve(&model.url);
    let batch = trainer::lease(&sidecar);
    let refusal = trainer::upload(&sidecar, &batch, &json!({}), b"PK a pickle in a zip file").text().unwrap();
    assert!(refusal.contains("must hold a safetensors file"), "{refusal}");

    let files = format!("/api/v1/checkpoints/{}/files", trainer::register(&sidecar, &batch, &json!({})));
    assert_eq!(
        sidecar.admin(&format!("{files}/adapter_model.safetensors")).bytes().unwrap(),
        trainer::EMPTY_SAFETENSORS
    );
    assert_eq!(sidecar.admin(&format!("{files}/..%2F..%2Fowner.json")).status(), 404);
    assert_eq!(sidecar.post("leases", &json!({"worker": "scripted"})).status(), 204);
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_change_of_method_replaces_the_untrained_batch() {
    let running = Loop::up_to_a_batch("", &[]).restart("train.method = 'sft'");
    running.site.run_jobs(&["curate"]);
    let [batch] = &running.site.rows("batches")[..] else { panic!("one batch waits at a time") };
    assert_eq!(batch["method"]["name"], "sft");
}

#[test]
fn a_lease_names_the_weights_and_holds_the_chat_template() {
    let running = Loop::up_to_a_batch("", &[]);
    assert_eq!([running.batch.get("weights"), running.batch.get("chat_template")], [Some(&Value::Null); 2]);

    running.site.write("tools.jinja", "{{ tools }}");
    let running = running.restart("train.chat_template = 'tools.jinja'\ntrain.weights.base = './mine'");
    let batch = trainer::lease(&running.sidecar);
    assert_eq!(batch["model"], "base");
    assert_eq!(batch["chat_template"], "{{ tools }}");
    let weights = std::path::Path::new(batch["weights"].as_str().unwrap());
    assert!(weights.is_absolute() && weights.ends_with("mine"), "{batch}");
}

#[test]
fn a_workers_failure_shows_in_status_until_the_batch_moves_on() {
    let Loop { site, sidecar, batch, .. } = &Loop::up_to_a_batch("", &[]);
    let post = |route: &str, body| {
        sidecar.post(&format!("batches/{}/{route}", batch["id"].as_str().unwrap()), &body).status()
    };
    let fail = |worker, message| post("failure", json!({"worker": worker, "message": message}));
    let step = |step| post("steps", json!({"worker": "scripted", "step": step, "total": 9}));
    let is_shown = || site.run(&["status"]).contains("out of memory");
    assert_eq!([fail("other", "out of memory"), fail("scripted", " ")], [409, 400]);
    assert!(!is_shown());

    step(1);
    assert_eq!(fail("scripted", "out of memory"), 200);
    trainer::lease(sidecar);
    step(1);
    assert!(is_shown(), "to take the batch again and repeat a step is no progress");
    step(2);
    assert!(!is_shown());

    fail("scripted", "out of memory");
    assert_eq!(sidecar.post("leases", &json!({"worker": "other"})).status(), 200);
    assert!(!is_shown());
}
