//! `outrigger replay`.

use serde_json::Value;

use crate::support::scripted_llm::{Reply, ScriptedLlm};
use crate::support::{Site, assert_says, hotel, scripted_judge as judge, unruly};

#[track_caller]
fn assert_identical(site: &Site, run: &str) {
    let replayed: Value = serde_json::from_str(&site.run(&["replay", run, "--json"])).unwrap();
    let run = site.rows("runs").into_iter().find(|it| it["id"] == run).unwrap();
    let calls: u64 =
        run["plugins"].as_object().unwrap().values().map(|it| it["calls"].as_u64().unwrap()).sum();
    assert!(calls > 0 && replayed["calls"] == calls && replayed["different"] == 0, "{run}: {replayed}");
}

#[test]
fn a_run_is_identical_with_the_model_off_and_the_plugin_gone() {
    let model = ScriptedLlm::start(|asked| Reply::Text(format!("reply {}", asked.number)));
    let grants = "plugin.unruly.grants = ['episodes']\nplugin.unruly.roles = ['writer']";
    let orders = ["ask writer 3 Hello", "ambient", "browse", "refuse", "log refused"];
    let site = unruly::site(&format!("{grants}{}", model.config("scribe", "writer")), &orders);
    let run = site.run_id("mine");
    assert_eq!(model.asked().len(), 3);

    drop(model);
    site.write("outrigger.toml", "");
    site.run(&["plugin", "remove", "unruly"]);
    let before = site.rows("episodes");
    assert_identical(&site, &run);
    assert_eq!(site.rows("episodes"), before);
}

#[test]
fn every_job_that_calls_plugins_replays_with_the_judge_off() {
    let model = judge::fair();
    let site = judge::site(&model.config("fair", "judge"), &hotel::corrected_episodes("dim", 0..8));
    let runs = ["qualify", "judge", "draft", "audit", "synthesize"].map(|job| site.run_id(job));
    drop(model);
    runs.iter().for_each(|run| assert_identical(&site, run));
}

#[test]
fn another_build_shows_what_it_would_have_changed() {
    let site = Site::new("");
    unruly::give(&site, &["files"]);
    let run = site.run_id("mine");
    let other = ["replay", &run, "--plugin", unruly::PATH];
    assert_says(site.fail(&other), "did not call a plugin named \"unruly\"; pass --name");

    let output = site.command(&other).args(["--name", "signals"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let printed = String::from_utf8(output.stdout).unwrap();
    let line = |sign| printed.lines().find(|line| line.trim_start().starts_with(sign)).unwrap();
    assert_says(line('-'), "That is wrong");
    assert_says(line('+'), "0 folders");
    assert_says(&printed, "1 calls replayed, 1 different");
    assert_says(site.fail(&["replay", &site.run_id("curate")]), "it called no plugin");
}
