//! A struck lesson stays out of use until it is restored or put right. `tests/browser` has its effect on a verdict.

use serde_json::{Value, json};

use crate::support::{Sidecar, Site, hotel};

fn taught() -> (Site, Sidecar) {
    let site = Site::new("split.held_out = 0.000001");
    let sidecar = site.serve("http://127.0.0.1:1");
    site.import(&hotel::corrected_episodes("dim", 0..6));
    site.run_jobs(&["mine", "draft", "synthesize"]);
    (site, sidecar)
}

fn lessons(sidecar: &Sidecar, query: &str) -> Vec<Value> {
    let page: Value = sidecar.admin(&format!("/api/v1/lessons{query}")).json().unwrap();
    page["items"].as_array().unwrap().clone()
}

fn rule(sidecar: &Sidecar, lesson: &Value, act: &str) {
    let path = format!("lessons/{}/{act}", lesson["id"].as_str().unwrap());
    assert_eq!(sidecar.post(&path, &json!({})).status(), 200);
}

fn tasks_of(site: &Site, lesson: &Value) -> Vec<Value> {
    site.rows("tasks").into_iter().filter(|task| task["source"] == lesson["source"]).collect()
}

#[test]
fn a_strike_outlasts_a_new_rubric_and_can_still_be_undone() {
    let (site, sidecar) = taught();
    let lesson = lessons(&sidecar, "").remove(0);
    let called = |reply: &Value| reply["tool_calls"][0]["function"]["name"].clone();
    assert_eq!([called(&lesson["mistake"]["reply"]), called(&lesson["wanted"][0])], ["lock", "dim"]);
    rule(&sidecar, &lesson, "strike");
    rule(&sidecar, &lesson, "strike");
    assert_eq!([lessons(&sidecar, "").len(), lessons(&sidecar, "?struck=true").len()], [5, 1]);

    site.write("edit.toml", "criteria = [{ rule = 'same-calls-as-reference' }, { rule = 'not-silent' }]");
    site.run(&["rubric", "edit", site.rows("rubrics")[0]["id"].as_str().unwrap(), "edit.toml"]);
    site.run_jobs(&["synthesize"]);
    assert_eq!([site.rows("tasks").len(), tasks_of(&site, &lesson).len()], [5, 0]);

    rule(&sidecar, &lesson, "restore");
    let [task] = &tasks_of(&site, &lesson)[..] else { panic!("its task is back") };
    assert_eq!(task["rubric"], site.rows("modes")[0]["rubric"]);
    assert!(lessons(&sidecar, "?struck=true").is_empty());
}

#[test]
fn a_strike_spares_a_corrected_answer_and_is_forgotten_with_its_episode() {
    let (site, sidecar) = taught();
    let lesson = lessons(&sidecar, "").remove(0);
    rule(&sidecar, &lesson, "strike");
    let feedback = json!({"episode": lesson["source"], "correction": hotel::action("warm", 1)});
    assert_eq!(sidecar.post("feedback", &feedback).status(), 200);
    site.run_jobs(&["mine", "synthesize"]);
    let [task] = &tasks_of(&site, &lesson)[..] else { panic!("the team's answer is a lesson") };
    assert_eq!(task["reference"][0]["tool_calls"][0]["function"]["name"], "warm");

    assert_eq!(lessons(&sidecar, "?struck=true").len(), 1);
    site.run(&["forget", "--episode", lesson["source"].as_str().unwrap()]);
    // With a strike left behind, the same episode would come back struck.
    site.import(&hotel::corrected_episodes("dim", 0..6));
    site.run_jobs(&["mine", "draft", "synthesize"]);
    assert_eq!(tasks_of(&site, &lesson).len(), 1);
}
