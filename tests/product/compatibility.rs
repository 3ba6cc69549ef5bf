//! What each release wrote still opens. `tests/fixtures/VERSION` never changes once that version is released.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::learning_loop::{Loop, PROMOTE};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, hotel};

const FIXTURES: &str = "tests/fixtures";
const NOUNS: [&str; 14] = [
    "calls",
    "episodes",
    "modes",
    "rubrics",
    "worlds",
    "tasks",
    "rollouts",
    "batches",
    "checkpoints",
    "verdicts",
    "releases",
    "versions",
    "runs",
    "export",
];

fn releases() -> Vec<PathBuf> {
    let folders =
        fs::read_dir(FIXTURES).unwrap().map(|entry| std::path::absolute(entry.unwrap().path()).unwrap());
    let folders = Vec::from_iter(folders);
    assert!(!folders.is_empty());
    folders
}

fn unpacked(release: &Path) -> Site {
    let site = Site::new("");
    tar::Archive::new(GzDecoder::new(File::open(release.join("store.tar.gz")).unwrap()))
        .unpack(site.path(""))
        .unwrap();
    site
}

fn listings(site: &Site) -> BTreeMap<String, Value> {
    let export =
        || site.run(&["export"]).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    NOUNS.map(|noun| (noun.into(), if noun == "export" { export() } else { site.rows(noun).into() })).into()
}

/// A later release may add fields.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, then)| holds(&now[name], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

fn assert_whole(site: &Site, original: &Site) {
    let then: BTreeMap<String, Value> =
        serde_json::from_slice(&fs::read(original.path("listings.json")).unwrap()).unwrap();
    let now = listings(site);
    for (noun, then) in &then {
        assert!(then[0].is_object() && holds(&now[noun], then), "the {noun} differ");
    }
}

#[test]
fn each_releases_store_and_backup_open_whole() {
    for release in releases() {
        let (site, restored) = (unpacked(&release), Site::new(""));
        assert_whole(&site, &site);
        restored.run(&["restore", site.path("backup.tar").to_str().unwrap()]);
        assert_eq!(restored.rows("tasks"), site.rows("tasks"));
        assert_eq!(restored.live(), site.live());
    }
}

#[test]
fn a_migration_that_is_killed_at_any_point_loses_nothing() {
    for release in releases() {
        let site = unpacked(&release);
        let format = || fs::read_to_string(site.path("outrigger-data/format")).unwrap();
        let released = format();
        let mut kills = 0;
        while format() == released {
            let mut opening = site.command(&["tasks"]).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(2 * kills));
            opening.kill().unwrap();
            opening.wait().unwrap();
            kills += 1;
            assert!(kills < 1000, "it never gets through");
        }
        assert_whole(&site, &site);
    }
}

#[test]
fn each_releases_store_serves_its_checkpoint_and_goes_on_learning() {
    for release in releases() {
        let (site, model) = (unpacked(&release), ScriptedModel::start());
        site.write("outrigger.toml", "episodes.quiet = '0s'\nretention.max_age = '1000y'");
        let (sidecar, live) = (site.serve(&model.url), site.live().remove(0));
        crate::support::eventually("the adapter", || model.holds(&live).then_some(()));
        assert!(hotel::visit(&sidecar, "dim", 999));
        site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate", "gate"]);
    }
}

#[test]
fn each_releases_config_and_plugin_work() {
    for release in releases() {
        let site = Site::new(&fs::read_to_string(release.join("outrigger.toml")).unwrap());
        site.import(&[hotel::tool_failure(1)]);
        site.write("outrigger.toml", "plugin.signals.enabled = false");
        site.run(&["plugin", "add", release.join("miner.wasm").to_str().unwrap(), "--name", "released"]);
        site.run_jobs(&["mine"]);
        assert_says(&site.episode("1")["findings"], "released");
    }
}

#[test]
#[ignore = "it writes this version's store, once, before the version is released"]
fn write_the_fixture() {
    let Loop { site, sidecar, batch, .. } = &Loop::up_to_a_batch(PROMOTE, &[]);
    site.run_jobs(&["simulate"]);
    crate::support::scripted_trainer::register(sidecar, batch, &json!({"dim": "dim", "warm": "warm"}));
    site.run_jobs(&["gate"]);
    // They are large, and are made again or expire.
    let shed = || {
        ["plugins", "journals"]
            .map(|name| fs::remove_dir_all(site.path("outrigger-data").join(name)).unwrap())
    };
    shed();
    // This seals the calls so far. The next stay in an open span.
    site.run(&["backup", "backup.tar"]);
    hotel::visit(sidecar, "warm", 500);
    let call = site.rows("calls")[0]["id"].take();
    site.run(&["feedback", "--call", call.as_str().unwrap(), "--score", "1", "--correction", "Done."]);
    site.run(&["label", site.rows("episodes")[1]["id"].as_str().unwrap(), "failed"]);
    site.run_jobs(&["mine"]);
    site.write("listings.json", &json!(listings(site)).to_string());
    sidecar.terminate();
    crate::support::eventually("the exit", || {
        (!site.path("outrigger-data/owner.json").exists()).then_some(())
    });
    fs::remove_file(site.path("outrigger-data/config-path")).unwrap();
    shed();

    let folder = Path::new(FIXTURES).join(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&folder).unwrap();
    let mut store = tar::Builder::new(GzEncoder::new(
        File::create_new(folder.join("store.tar.gz")).unwrap(),
        Compression::best(),
    ));
    store.mode(tar::HeaderMode::Deterministic);
    store.append_dir_all("outrigger-data", site.path("outrigger-data")).unwrap();
    ["backup.tar", "listings.json"]
        .iter()
        .for_each(|name| store.append_path_with_name(site.path(name), name).unwrap());
    store.into_inner().unwrap().finish().unwrap();
}
