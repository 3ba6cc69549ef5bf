//! Nothing is lost without a word, and nothing outgrows its limit.

use serde_json::{Value, json};

use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, disk, eventually, hotel};

#[test]
fn status_counts_dropped_and_removed_calls_across_a_restart() {
    let (site, model) = (Site::new("retention.max_age = '1s'"), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    let url = format!("{}/chat/completions", sidecar.base_url);
    let heavy = format!(r#"{{"model": "base", "messages": [], "ids": [{}0]}}"#, "0,".repeat(2_000_000));
    let packed = zstd::encode_all(heavy.as_bytes(), 1).unwrap();
    sidecar.http.post(&url).header("content-encoding", "zstd").body(packed).send().unwrap();
    (0..3).for_each(|_| drop(sidecar.http.post(&url).body("not JSON").send().unwrap()));
    site.import(&hotel::good_episodes(0..5));
    let lost = json!({"retention": 5, "too_large": 1, "unreadable": 3});
    eventually("the losses", || (site.rows("status")[0]["lost_calls"] == lost).then_some(()));
    assert_says(sidecar.log(), "retention has removed 5 calls");
    site.flush();
    drop(sidecar);
    let status = site.run(&["status"]);
    assert_says(&status, "3 calls of the last 30 days were forwarded but not recorded");
    assert_says(&status, "retention has removed 5 calls");
}

#[test]
fn journals_keep_within_their_share_of_the_size_limit() {
    let (site, mut random) = (Site::new("retention.max_size_mib = 1"), fastrand::Rng::with_seed(1));
    for round in 0..3 {
        let mut episodes = hotel::good_episodes(10 * round..10 * round + 10);
        for episode in &mut episodes {
            episode["messages"][2]["content"] =
                String::from_iter((0..40_000).map(|_| random.alphanumeric())).into();
        }
        site.import(&episodes);
        assert_says(site.run(&["run", "mine"]), "its share of retention.max_size_mib");
        let journals = disk::files(site.path("outrigger-data/journals"));
        assert!(journals.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() <= 1 << 18);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_state_takes_writes_again_once_the_disk_has_room() {
    refuse_a_write_and_recover(|sidecar| sidecar.post("feedback", &json!({"episode": "1", "score": 0})));
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_value_that_the_disk_refuses_does_not_jam_the_state() {
    let mut random = fastrand::Rng::with_seed(1);
    let correction = String::from_iter((0..400_000).map(|_| random.alphanumeric()));
    let feedback = json!({"episode": "1", "correction": correction});
    refuse_a_write_and_recover(|sidecar| sidecar.post("feedback", &feedback));
}

#[cfg(target_os = "linux")]
fn refuse_a_write_and_recover(write: impl Fn(&crate::support::Sidecar) -> reqwest::blocking::Response) {
    use rustix::process::{Resource, Rlimit, prlimit};

    let site = Site::new("");
    site.import(&hotel::good_episodes(0..3));
    let serve = site.serve_command("http://127.0.0.1:1");
    // With this signal ignored, a write past the limit on file size fails as it does on a full disk.
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"]).arg(serve.get_program()).args(serve.get_args());
    shell.env("OUTRIGGER_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
    let sidecar = site.spawn(shell.current_dir(site.path(""))).ready();
    let limit_files =
        |current| prlimit(Some(sidecar.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    let give = |episode| sidecar.post("feedback", &json!({"episode": episode, "score": 0})).status();
    assert_eq!(give("0"), 200);

    limit_files(Some(16));
    assert!(write(&sidecar).status().is_server_error());
    eventually("the probe to fail", || (sidecar.admin("/readyz").status() == 503).then_some(()));
    limit_files(None);
    eventually("a write", || (give("2") == 200).then_some(()));
    assert_eq!(sidecar.admin("/readyz").status(), 200);
    assert!(!site.run(&["run", "mine"]).contains("plugin"));
    assert_eq!(["0", "2"].map(|name| site.episode(name)["feedback"][0]["score"].take()), [0.0, 0.0]);
}

#[test]
fn a_chat_that_grew_between_imports_stays_one_episode() {
    let (site, whole) = (Site::new(""), hotel::corrected_episode("dim", 1));
    let cut = |length| {
        let mut chat = whole.clone();
        chat["messages"].as_array_mut().unwrap().truncate(length);
        chat
    };
    for (length, longest) in [(2, 2), (4, 4), (3, 4), (5, 5), (2, 5)] {
        site.import(&[cut(length)]);
        site.run_jobs(&["mine"]);
        let exported: Value = serde_json::from_str(&site.run(&["export"])).unwrap();
        assert_eq!(exported["messages"], cut(longest)["messages"]);
    }
    assert_says(&site.episode("1")["findings"], "accepted");
    assert_eq!(site.run(&["export", "--calls"]).lines().count(), 2);
    site.import(&[hotel::corrected_episode("warm", 1)]);
    assert_eq!(site.rows("episodes").len(), 2);
}

#[test]
fn a_chat_with_no_id_is_known_by_its_start_unless_a_stranger_could_share_that() {
    let episodes_after = |imports: [(usize, Value); 3]| {
        let site = Site::new("");
        for (length, mut chat) in imports {
            let whole = hotel::corrected_episode("dim", 1);
            chat["messages"] = whole["messages"].as_array().unwrap()[..length].into();
            site.import(&[chat]);
        }
        site.rows("episodes").len()
    };
    let thread = |name| json!({"thread_id": name});
    assert_eq!(episodes_after([2, 5, 4].map(|length| (length, json!({"user": "a guest"})))), 1);
    assert_eq!(episodes_after([(2, thread("a")), (4, thread("a")), (5, thread("b"))]), 2);
    assert_eq!(episodes_after([2, 4, 5].map(|length| (length, json!({})))), 2);
}

#[test]
fn audit_takes_the_newest_of_imported_episodes_first() {
    let site = Site::new("split.held_out = 0.000001\naudit.max_episodes = 3");
    site.import(&[hotel::good_episodes(100..130), hotel::corrected_episodes("dim", 0..12)].concat());
    site.run_jobs(&["mine", "draft", "audit"]);
    let mut audited = site.rows("episodes");
    audited.retain(|episode| episode["audit"] != json!([]));
    let mut names = Vec::from_iter(audited.iter().map(|episode| episode["external_id"].as_str().unwrap()));
    names.sort_unstable();
    assert_eq!(names, ["10", "11", "9"]);
}
