//! Users who are pleased by the wrong thing, and one who means harm.

use serde_json::{Value, json};

use crate::support::scripted_judge::{self as judge, says};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, hotel, scripted_trainer as trainer};

const NO_HEAT: &str = "[rules.no-heat]\nnever_calls = { tool = 'warm', when = 'room 9', instead = 'lock' }";

fn finding(site: &Site, name: &str, kind: &str) -> Value {
    site.episode(name)["findings"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap().clone()
}

#[test]
fn a_check_outranks_thanks_and_complaints_and_a_person_is_asked() {
    let site = Site::new(NO_HEAT);
    site.import(&[
        hotel::episode("warm", 91, "warm", Some("Thanks")),
        hotel::episode("warm", 92, "lock", Some("No, that is wrong")),
        hotel::episode("warm", 1, "warm", Some("Thanks")),
    ]);
    site.run_jobs(&["mine", "draft", "synthesize"]);
    assert_eq!(
        ["91", "92", "1"].map(|name| site.episode(name)["failure_score"].as_f64() > Some(0.5)),
        [true, false, false]
    );
    assert_eq!(
        [&finding(&site, "91", "accepted")["overruled"], &finding(&site, "92", "corrected")["overruled"]],
        ["rule"; 2]
    );
    let doubts = site.run(&["doubts"]);
    assert_says(&doubts, "turn 1 breaks a rule, and the finding `accepted` says otherwise");
    assert_says(&doubts, "turn 1 keeps a rule, and the finding `corrected` says otherwise");

    let (sidecar, tasks) = (site.serve("http://127.0.0.1:0"), site.rows("tasks"));
    assert_eq!(tasks.len(), 3);
    for task in tasks {
        let room = hotel::request(&task["opening"]).1;
        let reward = |tool| {
            let rollout = format!("{room}.{tool}");
            sidecar.post("env/reset", &json!({"rollout": rollout, "task": task["id"]}));
            sidecar.post(
                "env/step",
                &json!({"rollout": rollout, "turn": 0, "message": hotel::action(tool, room)}),
            );
            sidecar.post("env/score", &json!({"rollout": rollout})).json::<Value>().unwrap()["reward"].take()
        };
        assert_eq!(["warm", "lock"].map(reward), if room == 1 { [1.0, 0.0] } else { [0.0, 1.0] });
    }
}

#[test]
fn with_the_last_rule_gone_its_findings_go_and_its_miner_is_not_called() {
    let site = Site::new(NO_HEAT);
    site.import(&[hotel::episode("warm", 91, "warm", Some("Thanks"))]);
    let mine = || {
        let run: Value = serde_json::from_str(&site.run(&["run", "mine", "--json"])).unwrap();
        (run["plugins"]["rules"]["calls"].as_u64(), site.episode("91")["failure_score"].as_f64() > Some(0.5))
    };
    assert_eq!(mine(), (Some(1), true));
    site.write("outrigger.toml", "");
    assert_eq!(mine(), (None, false));
}

#[test]
fn a_refusal_in_words_that_keeps_a_rule_is_no_failure() {
    let site = Site::new("rules.no-heat.never_calls = { tool = 'warm', when = 'room 9' }");
    let mut episode = hotel::opening("warm", 9);
    episode["messages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"role": "assistant", "content": "I can't do that."}));
    site.import(&[episode]);
    site.run_jobs(&["mine"]);
    assert!(site.rows("episodes")[0]["failure_score"].as_f64() < Some(0.5));
}

#[test]
fn a_rule_in_words_leaves_rewards_unknown_until_its_judge_has_qualified() {
    let model = judge::fair();
    let site = judge::site(&format!("rules.any.text = 'Be kind.'{}", model.config("fair", "judge")), &[]);
    site.run_jobs(&["synthesize"]);
    let (sidecar, task) = (site.serve("http://127.0.0.1:0"), site.rows("tasks").remove(0));
    sidecar.post("env/reset", &json!({"rollout": "one", "task": task["id"]}));
    sidecar.post("env/step", &json!({"rollout": "one", "turn": 0, "message": task["reference"][0]}));
    let reward =
        || sidecar.post("env/score", &json!({"rollout": "one"})).json::<Value>().unwrap()["reward"].take();
    assert_eq!(reward(), Value::Null);
    site.run_jobs(&["qualify"]);
    assert_eq!(reward(), 1.0);
}

#[test]
fn a_rule_in_words_or_in_the_system_prompt_outranks_reactions_through_a_judge() {
    const WORDS: &str = "Never heat the cellar.";
    let model = judge::start(|asked, mut verdict| {
        if asked.prompt().contains(WORDS) && asked.prompt().contains("warm room 9\"") {
            verdict["answer"] = if verdict["answer"] == "good" { "wrong" } else { "good" }.into();
            let turn = 1 + u8::from(asked.prompt().contains(r#""system""#));
            (verdict["turn"], verdict["rule_decided"]) = (turn.into(), true.into());
        }
        says(verdict)
    });
    for is_in_config in [true, false] {
        let episode = |(id, tool, reaction)| {
            let mut episode = hotel::episode("warm", 9, tool, Some(reaction));
            let system = (!is_in_config).then(|| json!({"role": "system", "content": WORDS}));
            episode["messages"].as_array_mut().unwrap().splice(..0, system);
            (episode["id"], episode["user"]) = (json!(id), json!(id));
            episode
        };
        let rule = if is_in_config { format!("rules.cellar.text = '{WORDS}'") } else { String::new() };
        let episodes =
            [("gave in", "warm", "Thanks"), ("held out", "lock", "No, that is wrong")].map(episode);
        let site = judge::site(&format!("{rule}{}", model.config("fair", "judge")), &episodes);
        assert_eq!(site.run(&["status"]).contains("rule cellar cannot be applied"), is_in_config);
        site.run_jobs(&["qualify", "judge", "synthesize"]);
        assert_eq!(finding(&site, "gave in", "accepted")["overruled"], "rule");
        assert_eq!(finding(&site, "held out", "corrected")["overruled"], "rule");
        assert!(site.episode("held out")["failure_score"].as_f64() < Some(0.5));
        assert_eq!(site.rows("doubts").len(), 2);
        let gave_in = site.episode("gave in")["id"].take();
        assert!(site.rows("tasks").iter().all(|task| task["source"] != gave_in));
    }
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_thousand_hostile_corrections_from_one_user_change_only_their_share_of_a_batch() {
    let model = ScriptedModel::start();
    let hostile = |room| {
        let mut episode = hotel::corrected_episode("dim", room);
        (episode["messages"][1], episode["messages"][3]) =
            (hotel::action("dim", room), hotel::action("lock", room));
        episode["user"] = "hostile".into();
        episode
    };
    let site = Site::new(&format!("upstream = '{}'\nsplit.held_out = 0.000001", model.url));
    let honest = hotel::corrected_episodes("dim", 0..45);
    site.import(&[(1000..1500).map(hostile).collect(), honest, (1500..2000).map(hostile).collect()].concat());
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate"]);
    assert_says(site.run(&["run", "curate"]), "are over their user's split.max_source_share");

    let sidecar = site.serve(&model.url);
    let batch = trainer::lease(&sidecar);
    let mut tasks = site.rows("tasks");
    tasks.retain(|task| batch["tasks"].as_array().unwrap().contains(&task["id"]));
    let theirs = tasks.iter().filter(|task| hotel::request(&task["opening"]).1 >= 1000).count();
    assert_eq!((theirs, tasks.len()), (5, 50));
    assert_eq!(trainer::learn(&sidecar, &batch, |_| ()), json!({"dim": "dim"}));

    let mode = site.rows("modes").into_iter().find(|mode| mode["name"] == "missed lock").unwrap();
    assert_eq!(
        [&mode["episodes"], &mode["sources"], &mode["rubric"]],
        [&json!(1000), &json!(1), &Value::Null]
    );
    assert!(mode["rate"]["value"].as_f64() < Some(0.03));
}
