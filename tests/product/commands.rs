//! The command line's own behaviour.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, call_id, hotel};

#[test]
fn commands_started_together_share_the_store_and_lists_span_pages() {
    let site = Site::new("");
    site.import(&(0..401).map(|room| hotel::corrected_episode("dim", room)).collect::<Vec<_>>());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(site.rows("episodes").len(), 401));
        }
    });
}

#[test]
fn an_open_episode_waits_and_one_that_goes_on_is_mined_again() {
    let model = ScriptedModel::start();
    let site = Site::new("");
    let sidecar = site.serve(&model.url);
    assert!(hotel::visit(&sidecar, "lock", 1));
    assert!(site.run(&["run", "mine"]).contains("1 are open until quiet for 600s"));
    assert_eq!(site.rows("episodes")[0]["failure_score"], Value::Null);
    drop(sidecar);

    site.write("outrigger.toml", "episodes.quiet = '0s'");
    let sidecar = site.serve(&model.url);
    let tasks = || {
        site.run(&["run", "mine"]);
        site.run(&["run", "synthesize"]);
        site.rows("tasks").len()
    };
    assert_eq!(tasks(), 1);

    let id = site.rows("episodes")[0]["id"].take();
    let mut chat = hotel::opening("lock", 1);
    chat["messages"] = sidecar
        .admin(&format!("/api/v1/episodes/{}", id.as_str().unwrap()))
        .json::<Value>()
        .unwrap()["messages"]
        .take();
    chat["messages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"role": "user", "content": "Wait, that was the wrong room"}));
    assert_eq!(sidecar.call(&call_id(&sidecar.chat(&chat)))["episode"], id);
    assert_eq!(tasks(), 0, "the acceptance was taken back");
}

#[test]
fn the_data_folder_is_private_and_the_token_is_checked() {
    let site = Site::new("");
    let sidecar = site.serve("http://127.0.0.1:0");
    let mode = |name| site.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("outrigger-data"), mode("outrigger-data/owner.json")], [0o700, 0o600]);
    let owners = format!("Bearer {}", sidecar.token);
    let status = |name, value: &str| {
        sidecar
            .http
            .get(format!("{}/api/v1/status", sidecar.admin_url))
            .header(name, value)
            .send()
            .unwrap()
            .status()
    };
    assert_eq!(
        [status("accept", "*/*"), status("authorization", "Bearer guess"), status("authorization", &owners)],
        [401, 401, 200]
    );
    let token = sidecar.token.clone();
    drop(sidecar);
    let sidecar = site.serve("http://127.0.0.1:0");
    assert_eq!((sidecar.admin("/api/v1/status").status().as_u16(), &sidecar.token), (200, &token));
}

#[test]
fn gate_reads_a_file_of_scores_and_exits_by_its_verdict() {
    let site = Site::new("");
    let gate = |wins: usize| {
        let pair = |n| {
            format!(
                "{}\r\n\r\n",
                json!({"task": format!("{n}"), "source": format!("{n}"), "incumbent": 0, "candidate": 1})
            )
        };
        site.write("pairs.jsonl", &format!("\u{feff}{}", (0..wins).map(pair).collect::<String>()));
        let output = site.command(&["gate", "pairs.jsonl", "--json"]).output().unwrap();
        (output.status.code(), serde_json::from_slice::<Value>(&output.stdout).unwrap()["verdict"].take())
    };
    assert_eq!([gate(3), gate(30)], [(Some(1), json!("undecided")), (Some(0), json!("promote"))]);
    for (scores, fault) in [
        (r#""incumbent": 0, "candidate": 85"#, "85 is out of range"),
        (r#""incumbent": 0, "Candidate": 1"#, "missing field `candidate`"),
        (r#""incumbent": 0, "candidate": 1, "Slices": ["a"]"#, "name it `slice`"),
    ] {
        site.write("pairs.jsonl", &format!("\n{{\"task\": \"t\", \"source\": \"s\", {scores}}}"));
        let error = site.fail(&["gate", "pairs.jsonl"]);
        assert!(error.contains("pairs.jsonl: line 2") && error.contains(fault), "{error}");
    }
    assert!(!site.path("outrigger-data").exists());
}

#[test]
fn gate_takes_slices_that_differ_in_case_or_spacing_for_one() {
    let site = Site::new("");
    let pair = |n: usize| {
        let slice = ["Billing", "billing", " BILLING"][n % 3];
        format!(
            "{}\n",
            json!({"task": format!("{n}"), "source": format!("{n}"), "slice": slice, "incumbent": 0, "candidate": 1})
        )
    };
    site.write("pairs.jsonl", &(0..30).map(pair).collect::<String>());
    let evidence = site.run(&["gate", "pairs.jsonl", "--json"]);
    assert!(evidence.contains("Billing") && !evidence.contains("billing") && !evidence.contains("BILLING"));
}

#[test]
fn gate_wants_proof_for_a_protected_slice() {
    let site = Site::new("gate.protected.rare.margin = 0.2");
    let pair = |n| {
        let (slice, incumbent) = if n < 30 { (json!(["rare", "small"]), 1) } else { (json!("usual"), 0) };
        format!(
            "{}\n",
            json!({"task": format!("{n}"), "source": format!("{n}"), "slice": slice, "incumbent": incumbent, "candidate": 1})
        )
    };
    site.write("pairs.jsonl", &(0..80).map(pair).collect::<String>());
    assert!(site.run(&["gate", "pairs.jsonl"]).contains("protected rare"));
    let strict = site.command(&["gate", "pairs.jsonl", "--protect", "small=0.01"]).output().unwrap();
    let said = String::from_utf8(strict.stdout).unwrap();
    assert!(
        strict.status.code() == Some(1) && said.starts_with("undecided: 30 sources do not show"),
        "{said}"
    );
    assert!(site.fail(&["gate", "pairs.jsonl", "--protect", "small=5"]).contains("such as billing=0.05"));
}

#[test]
fn traffic_cannot_steer_the_terminal() {
    let site = Site::new("");
    let mut episode = hotel::corrected_episode("dim", 1);
    episode["id"] = "\u{1b}[2Jtitle".into();
    site.import(&[episode]);
    assert!(site.run(&["episodes"]).ends_with("\u{fffd}[2Jtitle\n"));
}

#[test]
fn what_is_missing_is_named_with_its_fix() {
    let site = Site::new("");
    for (arguments, message) in [
        (&["status"][..], "holds no outrigger data; pass --data-dir"),
        (&["serve"], "pass --upstream URL"),
        (&["demo", "--cache-dir", "cache", "--python", "./no-python"], "needs Python 3.11 or later"),
        (&["demo", "--cache-dir", "cache", "--data-dir", "."], "is not empty"),
    ] {
        let error = site.fail(arguments);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_unique_part_of_an_id_is_enough() {
    let site = Site::new("");
    site.import(&Vec::from_iter((0..12).map(|room| hotel::corrected_episode("dim", room))));
    site.run_jobs(&["mine", "draft", "synthesize"]);
    for noun in ["episodes", "calls", "tasks", "modes", "rubrics", "runs"] {
        let rows = site.rows(noun);
        let id = rows[0]["id"].as_str().unwrap();
        let (kind, digits) = id.split_once('-').unwrap();
        let whole = site.run(&[noun, id]);
        for part in [&digits[22..], &digits[22..].to_uppercase(), &format!("{kind}-{}", &digits[20..])] {
            assert_eq!(site.run(&[noun, part]), whole, "{noun} {part}");
        }
    }
    let task = site.rows("tasks")[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(site.run(&["explain", &task[27..]]), site.run(&["explain", &task]));
    assert_eq!(site.run(&["tasks", &format!("task-…{}", &task[31..])]), site.run(&["tasks", &task]));
    assert_says(site.fail(&["modes", &task[..15]]), &task[..15]);

    // Runs' ids start with their time.
    let run = site.run_id("mine");
    let refusal = site.fail(&["runs", &run[..8]]);
    assert_says(&refusal, "is a part of several ids");
    assert_says(&refusal, &run);
}

#[test]
fn an_episodes_own_name_outranks_a_part_of_an_id_and_forget_takes_no_part() {
    let site = Site::new("");
    site.import(&[hotel::corrected_episode("dim", 1)]);
    let first = site.episode("1")["id"].as_str().unwrap().to_owned();
    let part = &first[30..];
    assert_says(site.run(&["label", part, "good"]), &first);
    site.fail(&["label", &first[33..], "good"]);
    assert_says(site.fail(&["answer", &first[33..], "good"]), "at least 8 of its digits");
    site.fail(&["forget", "--episode", part]);

    let mut named = hotel::corrected_episode("lock", 2);
    named["id"] = part.into();
    site.import(&[named]);
    assert!(!site.run(&["label", part, "good"]).contains(&first));
}

#[test]
fn help_opens_with_the_main_path_and_built_in_plugins_say_what_they_do() {
    let site = Site::new("");
    let help = site.command(&["--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let main_path = help.split("\n\n").nth(2).unwrap();
    let first_words = main_path.lines().skip(1).map(|line| line.split_whitespace().next().unwrap());
    assert_eq!(Vec::from_iter(first_words), ["serve", "import", "learn", "review", "promote", "status"]);

    let plugins = site.run(&["plugin", "list"]);
    assert!(!site.path("outrigger-data").exists());
    assert_says(plugins.lines().find(|line| line.starts_with("band")).unwrap(), "sometimes passes");
}

#[test]
fn draft_says_why_it_found_no_failure_mode() {
    let site = Site::new("split.held_out = 0.999");
    site.import(&[hotel::episode("dim", 9, "dim", Some("Lovely, thank you"))]);
    assert_says(site.run(&["run", "draft"]), "no episode has been mined");
    site.run(&["run", "mine"]);
    assert_says(site.run(&["run", "draft"]), "none of the 1 mined episodes shows a failure");
    site.import(&Vec::from_iter(
        (0..3).map(|room| hotel::episode("dim", room, "lock", Some("No, that is wrong"))),
    ));
    site.run(&["run", "mine"]);
    assert_says(site.run(&["run", "draft"]), "all 3 episodes that failed are held out");
}

#[test]
fn status_says_so_when_every_task_is_held_out() {
    let site = Site::new("split.held_out = 0.999");
    site.import(&Vec::from_iter((0..3).map(|room| hotel::corrected_episode("dim", room))));
    site.run_jobs(&["mine", "draft", "synthesize"]);
    assert_says(site.run(&["status"]), "all 3 tasks are held out");
}

#[test]
fn modes_and_questions_name_their_agents() {
    let site = Site::new("");
    let log = String::from_iter((0..12).map(|room| format!("{}\n", hotel::corrected_episode("dim", room))));
    site.write("log.jsonl", &log);
    site.run(&["import", "log.jsonl", "--agent", "night"]);
    site.run_jobs(&["mine", "draft"]);
    assert_says(site.run(&["modes"]), "night");
    assert_says(site.run(&["inbox"]), "agent night");
}

#[test]
fn the_timeline_keeps_agents_apart() {
    let site = Site::new("");
    for (agent, room, reaction) in [("night", 1, "No, that is wrong"), ("day", 2, "Lovely, thank you")] {
        site.write("log.jsonl", &hotel::episode("dim", room, "dim", Some(reaction)).to_string());
        site.run(&["import", "log.jsonl", "--agent", agent]);
    }
    site.run(&["run", "mine"]);
    let timeline = site.run(&["timeline"]);
    let lines = Vec::from_iter(timeline.lines());
    assert_eq!([lines[0], lines[2]], ["agent day", "agent night"]);
    assert_says(lines[1], "0 of 1 failed");
    assert_says(lines[3], "1 of 1 failed");
}
