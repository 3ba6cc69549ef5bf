//! `forget` takes all of one user's, and nothing of another's.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Site, assert_says, disk, front_desk, hotel, unruly};

#[test]
fn an_unknown_name_is_an_error_and_other_users_rollouts_stay() {
    let site = front_desk::site("");
    let sidecar = site.serve("http://127.0.0.1:0");
    let tasks = site.rows("tasks");
    let task = tasks.iter().find(|task| task["split"] == "train").unwrap();
    sidecar.post("env/reset", &json!({"rollout": "r", "task": task["id"]}));
    sidecar.post("env/step", &json!({"rollout": "r", "turn": 0, "message": task["reference"][0]}));

    assert_says(site.fail(&["forget", "--user", "Guest 100"]), "there is no user \"Guest 100\"");
    for split in ["held-out", "train"] {
        let episodes = site.rows("episodes");
        let other = episodes.iter().find(|it| it["split"] == split && it["id"] != task["source"]).unwrap();
        assert_says(site.run(&["forget", "--user", other["user"].as_str().unwrap()]), "erased 1 episodes");
        assert_eq!(sidecar.admin("/api/v1/rollouts/r").status(), 200, "{split}");
    }
}

#[test]
fn no_digest_of_a_forgotten_name_is_left_and_their_side_is() {
    let digest = hex::encode(&Sha256::digest("\"guest 7\"")[..16]);
    let (site, episode) = (Site::new("split.held_out = 0.999999"), hotel::corrected_episode("dim", 7));
    let learn = || {
        site.import(std::slice::from_ref(&episode));
        site.run_jobs(&["mine", "synthesize"]);
        site.episode("7")["split"].take()
    };
    assert_eq!(learn(), "held-out");
    assert!(!disk::holding(site.path("outrigger-data"), &digest).is_empty());
    site.run(&["forget", "--user", "guest 7"]);
    assert_eq!(disk::holding(site.path("outrigger-data"), &digest), [] as [std::path::PathBuf; 0]);
    assert_says(site.run(&["forget", "--user", "guest 7"]), "erased 0 episodes");
    site.write("outrigger.toml", "split.held_out = 0.000001");
    assert_eq!(learn(), "held-out");

    let pseudonymous = Site::new("privacy.pseudonyms = true");
    pseudonymous.import(&[episode]);
    pseudonymous.run_jobs(&["mine"]);
    assert!(disk::holding(pseudonymous.path("outrigger-data"), &digest).is_empty());
    assert_says(pseudonymous.run(&["forget", "--user", "guest 7"]), "erased 1 episodes");
}

#[test]
fn what_a_plugin_found_after_reading_a_forgotten_episode_is_found_again_without_it() {
    let site = unruly::site("split.held_out = 0.000001\nplugin.unruly.grants = ['episodes']", &[]);
    site.import(&hotel::good_episodes(0..2));
    site.run_jobs(&["mine"]);
    let order = format!("get {}", site.episode("0")["id"].as_str().unwrap());
    assert_eq!(unruly::obey(&site, &order), ["found"]);
    site.run(&["forget", "--user", "guest 1"]);
    assert_eq!(unruly::quotes(&site, &order), ["found"]);
    site.run(&["forget", "--user", "guest 0"]);
    assert_eq!(site.episode(&order)["findings"], Value::Array(Vec::new()));
    site.run_jobs(&["mine"]);
    assert_eq!(unruly::quotes(&site, &order), ["none"]);
}
