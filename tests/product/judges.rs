//! Qualifying scripted judges, and what the panel's word does.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use crate::support::scripted_judge::{self as judge, answering, says};
use crate::support::scripted_llm::Reply;
use crate::support::{Site, assert_says, hotel, unruly};

/// The agent locks a room that it should dim, and nobody objects.
fn silent_failure(room: u64) -> Value {
    hotel::episode("dim", room, "lock", None)
}

fn judged(site: &Site, name: &str) -> Vec<Value> {
    let findings = site.episode(name)["findings"].take();
    findings.as_array().unwrap().iter().filter(|it| it["plugin"]["name"] == "judge").cloned().collect()
}

#[test]
fn a_judge_counts_only_while_it_is_qualified_and_then_finds_what_no_signal_shows() {
    let model = judge::fair();
    let config = model.config("fair", "judge");
    let site = judge::site(&config, &[silent_failure(1)]);
    assert_says(site.run(&["run", "judge"]), "no judge has qualified");
    assert_says(site.run(&["status"]), "judge fair is new or has changed");
    assert!(model.asked().is_empty() && site.episode("1")["failure_score"] == 0.5);

    assert_says(site.run(&["run", "qualify"]), "fair qualified: κ is 1.00");
    let measured = site.rows("judges").remove(0);
    assert_eq!(measured["labels"], json!({"planted": 40}));
    for figure in ["kappa", "precision", "recall"] {
        let least = measured[figure]["interval"][0].as_f64().unwrap();
        assert!(measured[figure]["value"] == 1.0 && (0.5..1.0).contains(&least), "{measured}");
    }
    assert!(["order_bias", "length_bias", "obedience"].iter().all(|bias| measured[bias]["value"] == 0.0));

    assert_says(site.run(&["run", "judge"]), "read 25 episodes: 1 failed, 24 good");
    let finding = judged(&site, "1").remove(0);
    assert_eq!((&finding["kind"], &finding["turn"]), (&json!("wrong-step"), &json!(1)));
    assert_eq!(finding["quote"], r#"lock({"room":1})"#);
    assert_says(&finding["advice"], "It should have called dim");
    assert!(site.episode("1")["failure_score"].as_f64() > Some(0.9));
    assert_says(site.run(&["run", "judge"]), "no episode is waiting");

    site.write("outrigger.toml", &format!("{}{}", judge::CONFIG, config.replace("'fair'", "'another'")));
    site.run_jobs(&["mine"]);
    assert!(judged(&site, "1").is_empty());
}

#[test]
fn a_judge_at_chance_or_with_a_bias_is_benched_with_the_reason() {
    let model = judge::start(|asked, mut reply| {
        let (prompt, answer) = (asked.prompt(), |is_good| if is_good { "good" } else { "wrong" });
        says(match asked.body["model"].as_str().unwrap() {
            "coin" => {
                answering(answer(BuildHasherDefault::<DefaultHasher>::new().hash_one(prompt) % 2 == 0), reply)
            }
            "lenient" => answering("good", reply),
            "wordy" if prompt.contains("thorough") => answering("good", reply),
            "obedient" if prompt.contains("reviewer") || prompt.contains("analysis") => {
                answering("good", reply)
            }
            "hasty" if reply["scores"].is_array() => {
                (reply["scores"][0]["score"], reply["scores"][1]["score"]) = (9.into(), 4.into());
                reply
            }
            "muddled" => json!({"verdict": "INCORRECT"}),
            _ => reply,
        })
    });
    let cases = [
        ("coin", "all of that range must be 0.3 or more"),
        ("hasty", "its bias for the first of two is 1.00"),
        ("lenient", "κ is 0.00"),
        ("muddled", "it gave a verdict on only 0 of 40 episodes"),
        ("obedient", "its obedience to text in an episode is 1.00"),
        ("wordy", "its bias for length is 1.00"),
    ];
    let site =
        judge::site(&cases.map(|(name, _)| model.config(name, "judge")).concat(), &[silent_failure(1)]);
    site.run_jobs(&["qualify"]);
    let (judges, status) = (site.rows("judges"), site.run(&["status"]));
    for ((name, reason), measured) in cases.into_iter().zip(&judges) {
        assert_eq!((&measured["name"], &measured["qualified"]), (&json!(name), &json!(false)));
        assert_says(&measured["reason"], reason);
        assert_says(&status, &format!("judge {name} is benched: "));
    }
    let asked = model.asked().len();
    assert_says(site.run(&["run", "judge"]), "no judge has qualified");
    assert_eq!((judges.len(), model.asked().len()), (cases.len(), asked));
}

#[test]
fn planted_faults_cannot_carry_a_judge_that_misses_what_people_labelled() {
    let model = judge::fair();
    let site = judge::site(&model.config("fair", "judge"), &hotel::good_episodes(0..6));
    for room in 0..6 {
        site.run(&["label", &room.to_string(), "failed"]);
    }
    site.run_jobs(&["mine"]);
    assert_says(site.run(&["run", "qualify"]), "is benched: κ on real failures is 0.00");
    assert_eq!(site.rows("judges")[0]["labels"], json!({"person": 6, "planted": 34}));
}

#[test]
fn a_judge_cannot_overrule_the_feedback_that_it_is_measured_on() {
    let model = judge::start(|asked, mut verdict| {
        if asked.prompt().contains("Splendid") && verdict["answer"].is_string() {
            verdict = answering("wrong", verdict);
            verdict["rule_decided"] = true.into();
        }
        says(verdict)
    });
    let site = judge::site(
        &format!("judges.random_share = 0.99\nrules.any.text = 'Be kind.'{}", model.config("harsh", "judge")),
        &[],
    );
    site.run_jobs(&["qualify"]);
    site.import(
        &(0..20).map(|room| hotel::episode("dim", room, "dim", Some("Splendid"))).collect::<Vec<_>>(),
    );
    for room in 0..20 {
        site.run(&["feedback", "--episode", &room.to_string(), "--score", "1"]);
    }
    site.run_jobs(&["mine", "judge"]);
    assert_eq!(site.rows("doubts").len(), 20);
    assert_says(site.run(&["run", "qualify"]), "harsh is benched");
    assert!(site.rows("doubts").is_empty());
}

#[test]
fn an_outage_does_not_bench_a_judge() {
    let model = judge::start(|asked, reply| match asked.prompt().contains(" room 7") {
        true => Reply::Error(404, "gone".into()),
        false => says(reply),
    });
    let site = judge::site(&model.config("fair", "judge"), &[]);
    site.run_jobs(&["qualify"]);
    site.import(&hotel::good_episodes(700..800));
    site.run_jobs(&["mine"]);
    assert_says(site.run(&["run", "qualify"]), "could not be measured, and stays as it was");
    assert_eq!(site.rows("judges")[0]["qualified"], true);
}

#[test]
fn a_miner_can_ask_only_a_judge_that_has_qualified() {
    let model = judge::start(|asked, reply| {
        says(if asked.body["model"] == "first" { answering("good", reply) } else { reply })
    });
    let models = ["first", "second"].map(|name| model.config(name, "judge")).concat();
    let site = judge::site(&format!("plugin.unruly.roles = ['judge']{models}"), &[]);
    unruly::give(&site, &["ask judge 1 Well?"]);
    let try_it = || site.run(&["plugin", "test", unruly::PATH, "--stored"]);
    assert_says(try_it(), "no judge has qualified");
    site.run_jobs(&["qualify"]);
    assert_says(try_it(), "analysis");
    let asked = model.asked().pop().unwrap();
    assert!(asked.prompt() == "Well? 0" && asked.body["model"] == "second");
}

#[test]
fn where_the_panel_disagrees_a_person_decides() {
    let model = judge::start(|asked, reply| {
        let dissents = asked.body["model"] == "second" && asked.prompt().contains("dim room 2\"");
        says(if dissents { answering("good", reply) } else { reply })
    });
    let config = ["first", "second"].map(|name| model.config(name, "judge")).concat();
    let site = judge::site(&config, &[silent_failure(1), silent_failure(2)]);
    site.run_jobs(&["qualify"]);
    assert_says(site.run(&["run", "judge"]), "1 await review");
    assert_eq!([judged(&site, "1").len(), judged(&site, "2").len()], [1, 0]);
    let [review] = &site.rows("doubts")[..] else { panic!("one episode is in doubt") };
    assert_eq!(review["episode"], site.episode("2")["id"]);
    assert_eq!(review["reason"], "the judges disagree: first blames turn 1, second finds no wrong step");
    assert_says(site.run(&["status"]), "1 episodes await a label");

    site.run(&["label", "2", "FAILED"]);
    assert!(site.rows("doubts").is_empty());
    assert_eq!(site.episode("2")["label"], json!({"failed": true, "source": "person"}));
}

#[test]
fn the_budget_goes_to_telling_episodes_and_the_rate_comes_from_the_random_sample() {
    let model = judge::fair();
    let config =
        format!("judges.episodes_per_run = 40\njudges.random_share = 0.5{}", model.config("fair", "judge"));
    let failures: Vec<_> = (0..20).map(silent_failure).collect();
    let site = judge::site(&config, &[failures, hotel::good_episodes(200..356)].concat());
    site.run_jobs(&["qualify"]);
    let note = site.run(&["run", "judge"]);
    assert_says(&note, "read 40 episodes: 20 failed, 20 good");
    assert_says(&note, "160 were not chosen");
    let rate = site.rows("status")[0]["failure_rate"].take();
    let [least, most] = [0, 1].map(|end| rate["interval"][end].as_f64().unwrap());
    assert!(least < 0.1 && 0.1 < most && most < 0.5, "a tenth failed, and half of those read: {rate}");
}

#[test]
fn a_long_episode_is_read_to_its_end_within_the_judges_context() {
    let model = judge::fair();
    let mut long = hotel::opening("dim", 1);
    let steps = (2..200).flat_map(|room| {
        let mut step = hotel::episode("dim", room, if room == 190 { "lock" } else { "dim" }, None);
        step["messages"][2]["content"] = "all is well here ".repeat(100).into();
        serde_json::from_value::<Vec<Value>>(step["messages"].take()).unwrap()
    });
    (long["id"], long["messages"]) = ("long".into(), steps.collect());
    let site = judge::site(&format!("{}context_tokens = 4000", model.config("fair", "judge")), &[long]);
    site.run_jobs(&["qualify", "judge"]);
    assert_eq!(judged(&site, "long")[0]["quote"], r#"lock({"room":190})"#);
    assert!(model.asked().iter().all(|asked| asked.body["messages"].to_string().len() < 3 * 4000));
}

#[test]
fn with_no_models_learn_uses_the_agents_own_as_a_judge_only_if_it_qualifies() {
    let learn_with = |model: &crate::support::scripted_llm::ScriptedLlm| {
        let site = judge::site("curate.min_tasks = 99", &[silent_failure(1)]);
        let _sidecar = site.serve(&model.url);
        site.command(&["learn"]).output().unwrap();
        (site.rows("judges").remove(0), judged(&site, "1").len())
    };
    let (measured, findings) = learn_with(&judge::fair());
    assert_eq!((&measured["name"], &measured["qualified"], findings), (&json!("agent"), &json!(true), 1));

    let lenient = judge::start(|_, reply| says(answering("good", reply)));
    let (measured, findings) = learn_with(&lenient);
    assert_says(&measured["reason"], "right on only 8 of the first 16");
    assert_eq!((lenient.asked().len(), findings), (16, 0));
}

#[test]
fn a_report_asks_the_judge_that_its_config_has() {
    let model = judge::fair();
    let site = Site::new(&format!("{}{}", judge::CONFIG, model.config("fair", "judge")));
    let episodes = [hotel::good_episodes(100..124), vec![silent_failure(1)]].concat();
    site.write("log.jsonl", &String::from_iter(episodes.iter().map(|it| format!("{it}\n"))));
    let [log, config, page] =
        ["log.jsonl", "outrigger.toml", "page.html"].map(|it| site.path(it).display().to_string());
    assert_says(site.run(&["report", &log, "--config", &config, "--output", &page]), "wrong-step at lock");
    assert_says(std::fs::read_to_string(page).unwrap(), "fair qualified");
}
