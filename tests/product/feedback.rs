//! Outcomes that come later, and the revisions that follow.

use serde_json::{Value, json};

use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, call_id, hotel};

const CONFIG: &str =
    "episodes.quiet = '0s'\nsplit.held_out = 0.001\ncurate.min_tasks = 1\noutcomes.complaint = 0";

#[test]
fn a_correction_makes_a_task_and_a_second_one_revises_it() {
    let (site, model) = (Site::new(CONFIG), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    let call = call_id(&sidecar.chat(&hotel::opening("dim", 1)));
    assert_eq!(
        sidecar.post("feedback", &json!({"call": call, "correction": hotel::action("warm", 1)})).status(),
        200
    );
    drop(sidecar);

    let wanted = || {
        site.run_jobs(&["mine", "draft", "synthesize"]);
        site.rows("tasks")
            .into_iter()
            .map(|task| task["reference"][0]["tool_calls"][0]["function"]["name"].clone())
            .collect::<Vec<_>>()
    };
    site.run(&["backup", "seals-the-span.tar"]);
    assert_eq!(wanted(), ["warm"]);
    site.run(&["feedback", "--call", &call, "--correction", &hotel::action("dim", 1).to_string()]);
    assert_eq!(site.rows("episodes")[0]["failure_score"], Value::Null, "it waits to be mined again");
    assert_eq!(wanted(), ["dim"]);
}

#[test]
fn a_bad_outcome_takes_back_a_success_with_its_task_and_its_batch() {
    let (site, model) = (Site::new(CONFIG), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    hotel::visit(&sidecar, "dim", 1);
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    let state = || {
        (
            site.rows("episodes")[0]["failure_score"].as_f64().unwrap() > 0.9,
            site.rows("tasks").len(),
            site.rows("batches").len(),
        )
    };
    assert_eq!(state(), (false, 1, 1));

    let episode = site.rows("episodes")[0]["id"].take();
    let replies = sidecar
        .admin(&format!("/api/v1/episodes/{}", episode.as_str().unwrap()))
        .json::<Value>()
        .unwrap()["replies"]
        .take();
    site.run(&["feedback", "--call", replies[1]["call"].as_str().unwrap(), "--outcome", "complaint"]);
    site.run_jobs(&["mine", "draft", "synthesize"]);
    assert_eq!(state(), (true, 0, 0));
}

#[test]
fn an_episode_is_found_by_its_label_and_bad_feedback_is_refused() {
    let (site, model) = (Site::new(CONFIG), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    let request =
        sidecar.http.post(format!("{}/chat/completions", sidecar.base_url)).json(&hotel::opening("lock", 1));
    request.header("x-outrigger-episode", "ticket 7").send().unwrap();
    site.run(&["feedback", "--episode", "ticket 7", "--score", "1"]);
    site.run_jobs(&["mine", "synthesize"]);
    assert_eq!(site.rows("tasks").len(), 1);

    for (feedback, status, message) in [
        (json!({"episode": "ticket 7", "score": 5}), 400, "between 0 (bad) and 1 (good)"),
        (json!({"episode": "ticket 7"}), 400, "needs a score"),
        (json!({"episode": "ticket 7", "correction": {"text": "x"}}), 400, "`content` or `tool_calls`"),
        (json!({"episode": "ticket 7", "rating": 1}), 422, "unknown field `rating`"),
        (json!({"score": 1}), 400, "either a `call` or an `episode`"),
        (json!({"call": "call-0", "score": 1}), 404, "there is no call"),
    ] {
        let response = sidecar.post("feedback", &feedback);
        assert_eq!(response.status(), status, "{feedback}");
        assert!(response.json::<Value>().unwrap()["error"].as_str().unwrap().contains(message), "{feedback}");
    }
}
