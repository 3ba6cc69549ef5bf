//! Jobs read what has changed since their cursors, and miss none of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::learning_loop::{CONFIG, Loop};
use crate::support::scripted_llm::{Reply, ScriptedLlm};
use crate::support::{Site, assert_says, hotel, scripted_judge, unruly};

const JOBS: [&str; 9] =
    ["mine", "qualify", "judge", "draft", "audit", "simulate", "synthesize", "calibrate", "curate"];

fn derived(site: &Site) -> BTreeMap<&'static str, Vec<Value>> {
    ["episodes", "modes", "rubrics", "worlds", "tasks", "batches", "versions"]
        .map(|noun| (noun, site.rows(noun)))
        .into()
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn reading_everything_again_finds_nothing_that_the_changes_missed() {
    let Loop { site, model, sidecar, .. } = Loop::up_to_a_batch("", &[]);
    site.run_jobs(&JOBS);
    let changes: [&dyn Fn(); 3] = [
        &|| {
            site.import(&hotel::corrected_episodes("warm", 200..212));
            hotel::visit(&sidecar, "dim", 300);
        },
        &|| {
            site.run(&["label", "200", "good"]);
            site.run(&["feedback", "--episode", "201", "--score", "0"]);
        },
        &|| {
            let rubric = site.rows("rubrics").remove(0);
            site.run(&["rubric", "retire", rubric["id"].as_str().unwrap()]);
        },
    ];
    for change in changes {
        let before = derived(&site);
        change();
        site.run_jobs(&JOBS);
        assert_ne!(derived(&site), before);
    }
    assert_eq!(site.episode("200")["label"], json!({"failed": false, "source": "person"}));
    assert_eq!(site.episode("201")["label"], json!({"failed": true, "source": "feedback"}));

    // Any change of the config makes every job read everything.
    let by_changes = derived(&site);
    drop(sidecar);
    site.write("outrigger.toml", &format!("{CONFIG}webhook.inbox_every = '5h'"));
    let _sidecar = site.serve(&model.url);
    site.run_jobs(&JOBS);
    for (noun, rows) in derived(&site) {
        assert_eq!(rows, by_changes[noun], "the {noun} differ");
    }
}

#[test]
fn an_episode_that_was_open_is_mined_once_it_is_quiet() {
    let site = Site::new("episodes.quiet = '3s'");
    let model = crate::support::scripted_model::ScriptedModel::start();
    let sidecar = site.serve(&model.url);
    site.run_jobs(&["mine"]);
    hotel::visit(&sidecar, "lock", 1);
    let note = crate::support::eventually("its mining", || {
        Some(site.run(&["run", "mine"])).filter(|note| !note.contains("are open"))
    });
    assert_says(note, "mined 1 episodes");
}

#[test]
fn a_label_reaches_the_judges_examples_with_no_run_of_mine_between() {
    let model = scripted_judge::fair();
    let site =
        scripted_judge::site(&model.config("fair", "judge"), &[hotel::episode("dim", 1, "lock", None)]);
    site.run_jobs(&["qualify"]);
    site.run(&["label", "1", "failed"]);
    site.run_jobs(&["qualify"]);
    assert_eq!(site.rows("judges")[0]["labels"]["person"], 1);
}

#[test]
fn episodes_that_a_new_model_had_no_budget_for_are_mined_again_later() {
    let [old, new] = [(); 2].map(|()| ScriptedLlm::start(|_| Reply::Text("Yes".into())));
    let config = |more: &str, model: String| {
        format!("llm.concurrency = 1\nplugin.unruly.roles = ['writer']\n{more}{model}")
    };
    let orders = ["ask writer 1 One", "ask writer 1 Two", "ask writer 1 Three"];
    let site = unruly::site(&config("", old.config("old", "writer")), &orders);
    site.run_jobs(&["mine"]);
    site.write("outrigger.toml", &config("plugin.unruly.daily_tokens = 1", new.config("new", "writer")));
    let _sidecar = site.serve(&new.url);
    assert_says(site.run(&["run", "mine"]), "was refused a model");
    // A running sidecar reloads a plugin's table, so no cursor starts again.
    site.write("outrigger.toml", &config("", new.config("new", "writer")));
    site.run_jobs(&["mine"]);
    assert_eq!((old.asked().len(), new.asked().len()), (3, 3));
}
