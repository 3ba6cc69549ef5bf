//! The sandbox, with a real component that misbehaves on request.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::scripted_model::ScriptedModel;
use crate::support::{assert_says, call_id, hotel, unruly};

fn finders(episode: &Value) -> Vec<&Value> {
    episode["findings"].as_array().unwrap().iter().map(|finding| &finding["plugin"]["name"]).collect()
}

#[test]
fn a_misbehaving_plugin_is_stopped_and_nothing_else_is_lost() {
    let too_slow = [
        ("loop", "ran past its 2s; raise plugins.time_limit"),
        ("sleep", "ran past its 2s; raise plugins.time_limit"),
        ("flood", "ran past its 2s; raise plugins.time_limit"),
        ("panic", "crashed: "),
        ("refuse", "gave an error: not today"),
        ("blame nobody", "turn 4294967295 is not one of the episode's replies"),
        ("weigh nothing", "a finding's weight is NaN"),
    ];
    let too_large = [
        ("allocate", "asked for over 64 MiB; raise plugins.memory_limit_mib"),
        ("overflow", "overflowed its stack"),
        ("return too much", "gave over 16 MiB at once; raise plugins.output_limit_mib"),
        ("return too many", "20000 results, and the limit is 10000"),
        ("hoard handles", "crashed: resource table has no free keys"),
    ];
    for (limit, cases) in [("time_limit = '2s'", &too_slow[..]), ("memory_limit_mib = 64", &too_large)] {
        let orders: Vec<_> = cases.iter().map(|(order, _)| *order).chain(["behave"]).collect();
        let site = unruly::site(&format!("plugins.{limit}\nplugin.unruly.grants = ['log']"), &orders);
        let model = ScriptedModel::start();
        let sidecar = site.serve(&model.url);
        let mut calls = Vec::new();
        std::thread::scope(|scope| {
            let mining = scope.spawn(|| site.run(&["run", "mine"]));
            while !mining.is_finished() {
                calls
                    .push(sidecar.call(&call_id(&sidecar.chat(&hotel::opening("lock", calls.len() as u64)))));
            }
            assert_says(mining.join().unwrap(), &format!("{} plugin calls failed", cases.len()));
        });
        assert!(calls.iter().all(|call| call["outcome"] == "ok"));
        for (order, fault) in cases {
            let episode = site.episode(order);
            assert_says(&episode["plugin_errors"][0], "plugin unruly");
            assert_says(&episode["plugin_errors"][0], fault);
            assert_eq!(finders(&episode), ["signals"]);
        }
        assert_eq!(finders(&site.episode("behave")), ["signals", "unruly"]);
    }
}

#[test]
fn a_plugin_has_no_files_network_or_environment() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let network = format!("network {}", listener.local_addr().unwrap().port());
    let site = unruly::site("", &["files", "environment", &network]);
    site.run_jobs(&["mine"]);
    assert_eq!(unruly::quotes(&site, "files"), ["0 folders"]);
    assert_eq!(unruly::quotes(&site, "environment"), ["0 variables"]);
    assert_says(&unruly::quotes(&site, &network)[0], "access-denied");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_flooded_log_is_cut_and_the_plugin_is_told() {
    let site = unruly::site("plugins.log_limit_kib = 4\nplugin.unruly.grants = ['log']", &["flood a little"]);
    let log = site.run(&["plugin", "log", &site.run_id("mine")]);
    assert!((4000..5000).contains(&log.len()) && log.ends_with("[cut at plugins.log_limit_kib]\n"), "{log}");
    assert_says(&unruly::quotes(&site, "flood a little")[0], "the log is full");
}

#[test]
fn each_import_is_refused_with_its_fix_until_it_is_granted() {
    let cases = [
        ("log hello", r#"add \"log\" to plugin.unruly.grants"#, "logged"),
        ("setting floor", r#"add \"settings\" to plugin.unruly.grants"#, "7"),
        ("get nothing", r#"add \"episodes\" to plugin.unruly.grants"#, "none"),
        ("ask writer 1 Hello", r#"add \"writer\" to plugin.unruly.roles"#, "Unavailable"),
        ("embed writer Hello", r#"add \"writer\" to plugin.unruly.roles"#, "Unavailable"),
    ];
    let site = unruly::site("plugin.unruly.settings.floor = 7", &cases.map(|(order, ..)| order));
    site.run_jobs(&["mine"]);
    for (order, fix, _) in cases {
        assert_says(&unruly::quotes(&site, order)[0], &format!("NotGranted(\"{fix}"));
    }
    site.write(
        "outrigger.toml",
        "[plugin.unruly]\ngrants = ['log', 'settings', 'episodes']\nroles = ['writer']\nsettings.floor = 7",
    );
    assert_says(site.run(&["plugin", "log", &site.run_id("mine")]), "hello");
    for (order, _, result) in cases {
        assert_says(&unruly::quotes(&site, order)[0], result);
    }
}

#[test]
fn a_plugin_looks_up_only_the_training_side() {
    let site = unruly::site("split.held_out = 0.5\nplugin.unruly.grants = ['episodes']", &[]);
    site.import(&hotel::good_episodes(0..12));
    site.run_jobs(&["mine"]);
    let episodes = site.rows("episodes");
    let browsed = unruly::obey(&site, "browse").remove(0);
    for episode in &episodes {
        assert_eq!(browsed.contains(episode["id"].as_str().unwrap()), episode["split"] == "train");
    }
    for (split, result) in [("train", "found"), ("held-out", "none")] {
        let episode = episodes.iter().find(|episode| episode["split"] == split).unwrap();
        assert_eq!(unruly::obey(&site, &format!("get {}", episode["id"].as_str().unwrap())), [result]);
    }
}

#[test]
fn a_plugin_that_keeps_failing_is_set_aside_until_it_changes() {
    let site = unruly::site("llm.concurrency = 1", &[]);
    let episode = |id: u32| json!({"id": id, "messages": [{"role": "user", "content": "refuse"}, {"role": "assistant", "content": "Done."}]});
    site.import(&(0..30).map(episode).collect::<Vec<_>>());
    let note = site.run(&["run", "mine"]);
    for words in ["mined 30 episodes", "plugin unruly is set aside", "10 plugin calls failed"] {
        assert_says(&note, words);
    }
    assert_says(site.run(&["status"]), "10 of its last 10 calls failed; the last gave an error: not today");
    assert!(unruly::obey(&site, "behave").is_empty());
    assert_eq!(finders(&site.episode("behave")), ["signals"]);

    site.write("outrigger.toml", "plugin.unruly.grants = ['log']");
    assert_eq!(site.rows("status")[0]["warnings"], json!([]));
}
