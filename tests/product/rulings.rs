//! A person's ruling waits for no job, and replaces nobody's unseen.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::scripted_llm::{Reply, ScriptedLlm};
use crate::support::{Site, assert_says, eventually, hotel};

/// With the id of its one rubric.
fn drafted() -> (Site, String) {
    let site = Site::new("split.held_out = 0.000001");
    site.import(&[hotel::corrected_episodes("dim", 0..10), hotel::good_episodes(100..115)].concat());
    site.run_jobs(&["mine", "draft", "synthesize"]);
    let rubric = site.rows("rubrics")[0]["id"].as_str().unwrap().into();
    (site, rubric)
}

#[test]
fn a_stuck_job_gives_way_to_a_ruling_and_can_be_cancelled() {
    let ((site, rubric), model) = (drafted(), ScriptedLlm::start(|_| Reply::Silence));
    let _sidecar = site.serve(&model.url);
    let job = site.command(&["run", "calibrate"]).stderr(Stdio::piped()).spawn().unwrap();
    eventually("a request", || model.asked().pop());
    assert_says(site.run(&["rubric", "approve", &rubric]), "is in use");
    eventually("the job to start again", || {
        let runs = Vec::from_iter(site.rows("runs").into_iter().filter(|run| run["job"] == "calibrate"));
        (runs.len() == 2 && runs.iter().any(|run| run["state"] == "running")).then_some(())
    });
    assert_says(site.run(&["cancel", "gate"]), "nothing to stop is running");
    assert_says(site.run(&["cancel"]), "calibrate is stopping");
    assert_says(String::from_utf8(job.wait_with_output().unwrap().stderr).unwrap(), "it was stopped");
}

#[test]
fn a_stale_or_mistyped_ruling_changes_nothing() {
    let (site, first) = drafted();
    let sidecar = site.serve("http://127.0.0.1:0");
    let post = |path: &str, body: Value| {
        let response = sidecar.post(path, &body);
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    let edit = |query: &str, criterion| {
        post(&format!("rubrics/{first}/edit{query}"), json!({"criteria": [criterion]}))
    };
    for (criterion, fault) in [
        (json!({"rule": "calls-tool", "tool": " "}), "criterion 1 has a blank `tool`"),
        (json!({"rule": "calls-tool", "tool": "Dim"}), "did you mean \"dim\"?"),
        (json!({"rule": "never-calls", "tool": "lock", "instead": "wram"}), "did you mean \"warm\"?"),
    ] {
        let (status, answer) = edit("", criterion);
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(fault), "{answer}");
    }

    let as_first_seen = "?decided_at=1970-01-01T00:00:00Z";
    let (status, second) = edit(as_first_seen, json!({"rule": "no-extra-calls"}));
    assert_eq!([status, edit(as_first_seen, json!({"rule": "not-silent"})).0], [200, 409]);
    assert_eq!(post(&format!("inbox/{first}"), json!({"answer": "approve"})).0, 409);
    site.run(&["rubric", "retire", &first]);
    assert_eq!(site.rows("modes")[0]["rubric"], second["id"]);

    let episode = site.episode("1")["id"].take();
    let answer = |body| post(&format!("inbox/{}", episode.as_str().unwrap()), body).0;
    let [good, failed] = ["good", "failed"].map(|word| json!({"answer": word}));
    assert_eq!([good.clone(), good, failed].map(answer), [200, 200, 409]);
    assert_eq!(post("labels", json!({"episode": episode, "failed": true, "was": null})).0, 409);
    assert_eq!(answer(json!({"answer": "failed", "change": true})), 200);
}

#[test]
fn an_edit_to_a_standing_rules_rubric_reaches_its_tasks() {
    let site = Site::new(
        "split.held_out = 0.000001\nrules.no-heat.never_calls = { tool = 'warm', when = 'room 9' }",
    );
    let broken = (900..912).map(|room| hotel::episode("warm", room, "warm", None));
    site.import(&Vec::from_iter(broken.chain(hotel::good_episodes(100..115))));
    site.run_jobs(&["mine", "draft"]);
    let rubric =
        site.rows("rubrics").into_iter().find(|it| it["failure_mode"] == "broke rule no-heat").unwrap();
    site.write("edit.toml", "[[criteria]]\nrule = 'says'\ntext = 'not allowed'");
    site.run(&["rubric", "edit", rubric["id"].as_str().unwrap(), "edit.toml"]);
    site.run_jobs(&["synthesize"]);
    let edited = site.rows("rubrics").into_iter().find(|it| it["state"] == "approved").unwrap();
    let tasks = Vec::from_iter(site.rows("tasks").into_iter().filter(|it| it["slice"] == "rule no-heat"));
    assert!(tasks.len() == 12 && tasks.iter().all(|task| task["rubric"] == edited["id"]), "{tasks:?}");
}

#[test]
fn an_unchanged_rubric_is_not_saved_and_an_undone_edit_leaves_the_draft_as_it_was() {
    let (site, draft) = drafted();
    let sidecar = site.serve("http://127.0.0.1:0");
    let post = |path: String, body: Value| sidecar.post(&path, &body);
    let ids = |noun| Vec::from_iter(site.rows(noun).iter().map(|it| it["id"].clone()));
    let [tasks, questions] = ["tasks", "inbox"].map(ids);
    let unchanged = json!({"criteria": site.rows("rubrics")[0]["criteria"]});
    let saved: Value = post(format!("rubrics/{draft}/edit"), unchanged.clone()).json().unwrap();
    assert_eq!([&saved["id"], &saved["state"]], [&*draft, "drafted"]);
    assert_eq!(ids("tasks"), tasks);

    let forecast: Value = sidecar.admin(&format!("/api/v1/rubrics/{draft}/dry-run")).json().unwrap();
    let edited = post(format!("rubrics/{draft}/edit"), json!({"criteria": [{"rule": "no-extra-calls"}]}));
    let edited = edited.json::<Value>().unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(forecast["edit"]["tasks"], tasks.len() - ids("tasks").len());
    assert_eq!(post(format!("rubrics/{draft}/edit"), unchanged).status(), 400);
    site.run_jobs(&["synthesize"]);

    let undo = || post(format!("rubrics/{edited}/undo"), json!({})).status();
    assert_eq!([undo(), undo()], [200, 409]);
    site.run_jobs(&["synthesize"]);
    assert_eq!([ids("tasks"), ids("inbox")], [tasks, questions]);
}
