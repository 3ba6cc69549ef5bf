//! What must not be on the disk.

use serde_json::{Value, json};

use crate::support::collector::Collector;
use crate::support::learning_loop::{CONFIG, traffic};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Sidecar, Site, call_id, disk, hotel, scripted_trainer as trainer};

const NOWHERE: [std::path::PathBuf; 0] = [];

fn says(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

#[test]
fn a_planted_key_is_in_no_file_log_line_span_or_export() {
    let (site, model, collector) = (Site::new(""), ScriptedModel::start(), Collector::start());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
        ("OUTRIGGER_LOG", "debug"),
    ];
    let sidecar = site.start(&model.url, &variables).ready();
    let keys = ["made-up-header-key", "made-up-query-key", "sk-made-up-0123456789abcdefghij"];
    // Long enough to be stored compressed.
    let pasted = format!("{} the witness {}", keys.join(" "), "and so on ".repeat(200));
    for model in ["base", "unknown, so the call fails"] {
        let mut request = hotel::opening("dim", 1);
        request["model"] = model.into();
        request["tools"][0]["function"]["description"] = pasted.clone().into();
        request["messages"].as_array_mut().unwrap().extend([hotel::action("lock", 1), says(&pasted)]);
        request["messages"][1]["tool_calls"][0]["function"]["arguments"] =
            json!({"note": pasted}).to_string().into();
        let url = format!("{}/chat/completions?key={}", sidecar.base_url, keys[1]);
        let id = call_id(&sidecar.http.post(url).bearer_auth(keys[0]).json(&request).send().unwrap());
        site.run(&["feedback", "--call", &id, "--correction", keys[2]]);
    }
    let exports = site.run(&["export"]) + &site.run(&["export", "--calls"]);
    let look = |exported: &str| {
        assert!(exported.contains("the witness") && !disk::holding(site.path(""), "the witness").is_empty());
        for key in keys {
            assert_eq!(
                (disk::holding(site.path(""), key), exported.contains(key)),
                (NOWHERE.into(), false),
                "{key}"
            );
        }
    };
    site.flush();
    look(&exports);
    site.run(&["backup", "backup.tar"]);
    sidecar.terminate();
    let log = sidecar.log();
    sidecar.await_exit();
    look(&format!("{log} {:?}", collector.spans()));
}

#[test]
fn pseudonyms_are_stable_across_restarts_and_a_user_is_forgotten_by_their_real_name() {
    let (site, model) = (Site::new("privacy.pseudonyms = true"), ScriptedModel::start());
    for room in [1, 2] {
        let sidecar = site.serve(&model.url);
        let mut request = hotel::opening("dim", room);
        request["user"] = "guest-of-note".into();
        request["messages"].as_array_mut().unwrap().push(says("Write to guest@hotel.example"));
        sidecar.call(&call_id(&sidecar.chat(&request)));
        site.flush();
    }
    let exported: Vec<Value> =
        site.run(&["export"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [first, second] =
        [0, 1].map(|index| (&exported[index]["user"], &exported[index]["messages"][1]["content"]));
    assert!(
        first == second && first.1.as_str().unwrap().starts_with("Write to [email:"),
        "{first:?} {second:?}"
    );
    for real in ["guest-of-note", "guest@hotel"] {
        assert_eq!(disk::holding(site.path(""), real), NOWHERE);
    }
    assert!(site.run(&["forget", "--user", "guest-of-note"]).starts_with("erased 2 episodes"));
}

/// A corrected visit whose every part holds the marker. Gives its first call.
fn marked_visit(sidecar: &Sidecar, user: &str, marker: &str) -> String {
    let mut chat = hotel::opening("dim", 500 + marker.bytes().map(u64::from).sum::<u64>());
    chat["user"] = user.into();
    chat["messages"][0]["name"] = marker.into();
    chat["tools"][0]["function"]["description"] = marker.into();
    let mut calls = Vec::new();
    for reaction in ["No, that is wrong", "Thanks", ""] {
        let response = sidecar.chat(&chat);
        calls.push(call_id(&response));
        let reply = response.json::<Value>().unwrap()["choices"][0]["message"].take();
        chat["messages"].as_array_mut().unwrap().extend([reply, says(&format!("{reaction} {marker}"))]);
    }
    let helper = json!({"model": "base", "messages": [says("lock room 1"), says(marker)]});
    let helper = sidecar
        .http
        .post(format!("{}/chat/completions", sidecar.base_url))
        .header("x-outrigger-parent", &calls[0])
        .json(&helper);
    sidecar.call(&call_id(&helper.send().unwrap()));
    calls.remove(0)
}

#[test]
fn forget_erases_a_user_with_all_that_came_of_them_and_no_restore_brings_them_back() {
    let (site, model) = (Site::new(CONFIG), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    traffic(&sidecar);
    let users =
        ["a", "b", "c", "d", "e", "f"].map(|name| (format!("visitor-{name}"), format!("marker-{name}")));
    for (user, marker) in &users {
        let first = marked_visit(&sidecar, user, marker);
        site.run(&["feedback", "--call", &first, "--correction", marker]);
    }
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    let batch = trainer::lease(&sidecar);
    let checkpoint = trainer::register(&sidecar, &batch, &trainer::learn(&sidecar, &batch, |_| ()));
    site.run(&["run", "gate"]);
    site.run(&["backup", "before.tar"]);

    let (data, tasks) = (site.path("outrigger-data"), site.rows("tasks"));
    let episodes = site.rows("episodes");
    let mut expected = site.run(&["export"]);
    for split in ["train", "held-out"] {
        let is_on_this_side =
            |user: &str| episodes.iter().any(|episode| episode["user"] == user && episode["split"] == split);
        let (user, marker) = users.iter().find(|(user, _)| is_on_this_side(user)).unwrap();
        // Once more, so that the open span holds some too.
        marked_visit(&sidecar, user, marker);
        site.flush();
        assert!(
            ["segments", "spans", "state"]
                .iter()
                .all(|place| !disk::holding(data.join(place), marker).is_empty())
        );

        let forgotten: Value =
            serde_json::from_str(&site.run(&["forget", "--user", user, "--json"])).unwrap();
        let checkpoints = if split == "train" { json!([checkpoint]) } else { json!([]) };
        assert_eq!(
            forgotten,
            json!({"episodes": 4, "calls": 8, "tasks": 1, "checkpoints": checkpoints, "decided_rubrics": []})
        );
        expected =
            expected.lines().filter(|line| !line.contains(marker)).map(|line| format!("{line}\n")).collect();
        for _ in ["after forgetting", "after restoring"] {
            assert_eq!([disk::holding(&data, marker), disk::holding(&data, user)], [NOWHERE; 2]);
            assert!(site.run(&["export"]) == expected, "everyone else is untouched");
            site.run(&["restore", "before.tar"]);
        }
    }
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate", "gate"]);
    assert_eq!(site.rows("tasks").len(), tasks.len() - 2);
}

#[test]
fn forgetting_an_episode_withdraws_its_untrained_batch_and_a_rubric_goes_with_its_last_source() {
    let model = ScriptedModel::start();
    let site =
        Site::new(&format!("upstream = '{}'\nsplit.held_out = 0.001\ncurate.min_tasks = 1", model.url));
    site.import(&hotel::corrected_episodes("dim", 0..6));
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    let counts = || ["episodes", "rubrics", "tasks", "batches"].map(|noun| site.rows(noun).len());
    assert_eq!(counts(), [6, 1, 6, 1]);
    assert!(site.fail(&["forget", "--episode", "mistyped"]).contains(r#"there is no episode "mistyped""#));
    site.run(&["forget", "--episode", "0"]);
    assert_eq!(counts(), [5, 1, 5, 0]);
    for room in 1..6 {
        site.run(&["forget", "--episode", &room.to_string()]);
    }
    assert_eq!(counts(), [0; 4]);
}

#[test]
fn a_user_named_late_is_forgotten_and_their_label_can_be_used_again() {
    let (site, model) = (Site::new(""), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    let call = |user: Value, text| {
        let request = json!({"model": "base", "user": user, "messages": [says("lock room 1"), says(text)]});
        let request = sidecar.http.post(format!("{}/chat/completions", sidecar.base_url)).json(&request);
        sidecar.call(&call_id(&request.header("x-outrigger-episode", "desk").send().unwrap()));
    };
    for user in [Value::Null, "first".into(), "second".into()] {
        call(user, "before");
    }
    site.run(&["backup", "before.tar"]);
    assert!(site.run(&["forget", "--user", "second"]).starts_with("erased 1 episodes, with 3 calls"));
    call("second".into(), "afterwards");
    site.run(&["restore", "before.tar"]);
    let calls = site.run(&["export", "--calls"]);
    assert!(calls.contains("afterwards") && !calls.contains("before"), "{calls}");
}

#[test]
fn a_command_follows_the_sidecars_config_and_pseudonyms_move_nobody_across_the_split() {
    let site = Site::new("");
    let visits =
        |verb| (0..20).map(|room| format!("{}\n", hotel::corrected_episode(verb, room))).collect::<String>();
    site.write("log.jsonl", &visits("dim"));
    site.run(&["import", "log.jsonl"]);
    site.write("outrigger.toml", "privacy.pseudonyms = true");
    drop(site.serve("http://127.0.0.1:0"));
    site.write("log.jsonl", &visits("warm"));
    assert!(site.command(&["import", "log.jsonl"]).env_clear().output().unwrap().status.success());
    site.run_jobs(&["mine"]);
    let episodes = site.rows("episodes");
    for episode in &episodes {
        let twin = episodes
            .iter()
            .find(|other| other["external_id"] == episode["external_id"] && other["id"] != episode["id"])
            .unwrap();
        assert!(twin["user"] != episode["user"] && twin["split"] == episode["split"]);
    }
}
