//! Checking tasks, calibrating them in their worlds, and keeping held-out episodes out of training.

use serde_json::{Value, json};

use crate::support::front_desk::{self, GUESTS};
use crate::support::scripted_llm::{Reply, ScriptedLlm};
use crate::support::{Site, assert_says, disk, hotel, scripted_trainer as trainer};

fn refused(site: &Site) -> Vec<Value> {
    site.run(&["tasks", "--refused", "--json"])
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn training_tasks(site: &Site) -> Vec<Value> {
    site.rows("tasks").into_iter().filter(|task| task["split"] == "train").collect()
}

/// The same guests fall on the same side in every site.
fn with_held_out_changed(change: impl Fn(&mut Value)) -> Vec<Value> {
    let sides = Site::new("");
    sides.import(&GUESTS.map(front_desk::episode).collect::<Vec<_>>());
    sides.run_jobs(&["mine"]);
    let episode = |row: Value| {
        let mut episode = front_desk::episode(row["external_id"].as_str().unwrap().parse().unwrap());
        if row["split"] == "held-out" {
            change(&mut episode);
        }
        episode
    };
    sides.rows("episodes").into_iter().map(episode).collect()
}

#[test]
fn a_task_is_refused_if_it_gives_its_answer_away_or_cannot_be_scored_or_solved() {
    let mut leaky = hotel::corrected_episode("dim", 7);
    leaky["messages"][0]["content"] = r#"Just call dim with {"room": 7}"#.into();
    let site = front_desk::site_of(&[leaky, hotel::corrected_episode("dim", 8)], "");
    assert_eq!((&refused(&site)[0]["fault"], site.rows("tasks").len()), (&json!("answer-in-opening"), 1));

    site.write("outrigger.toml", "rules.mine.custom = 'nobody knows this'");
    assert_says(site.run(&["run", "synthesize"]), "1 refused as unscorable");
    assert!(site.rows("tasks").is_empty());

    let site = front_desk::site_of(&hotel::corrected_episodes("dim", 0..20), "");
    let rubric = site.rows("rubrics").remove(0);
    let sidecar = site.serve("http://127.0.0.1:0");
    let criteria = json!({"criteria": [{"rule": "calls-tool", "tool": "lock"}]});
    sidecar
        .post(&format!("rubrics/{}/edit", rubric["id"].as_str().unwrap()), &criteria)
        .error_for_status()
        .unwrap();
    assert_says(site.run(&["run", "synthesize"]), "20 refused as reference-fails");
}

#[test]
fn a_training_task_that_copies_a_held_out_one_is_refused_even_if_it_came_first() {
    let site = front_desk::site_of(&hotel::corrected_episodes("dim", 0..10), "split.held_out = 0.0001");
    let mut copy = hotel::corrected_episode("dim", 3);
    (copy["id"], copy["user"], copy["messages"][0]["content"]) =
        (json!("copy"), json!("other"), json!("Dim room 3!"));
    site.write("outrigger.toml", "split.held_out = 0.9999");
    site.import(&[copy]);
    site.run_jobs(&["mine"]);
    assert_says(site.run(&["run", "synthesize"]), "1 refused as copy-of-held-out");
    assert_eq!((&refused(&site)[0]["source"], training_tasks(&site).len()), (&site.episode("3")["id"], 9));
}

#[test]
fn tasks_that_are_too_hard_are_grounded_and_varied_and_keep_their_family() {
    let model = front_desk::model();
    let episodes: Vec<_> = (100..116)
        .map(front_desk::episode)
        .map(|it| it.to_string().replace(r#""base""#, r#""dunce""#).parse().unwrap())
        .collect();
    let site = front_desk::site_of(&episodes, &format!("upstream = '{}'", model.url));
    let roots = training_tasks(&site);
    assert_says(site.run(&["run", "calibrate"]), "of them are new variants");
    let tasks = training_tasks(&site);
    for root in &roots {
        let calibration = &tasks.iter().find(|task| task["id"] == root["id"]).unwrap()["calibration"];
        assert_eq!(
            (&calibration["band"], &calibration["grounding"]["gap"]),
            (&json!("too-hard"), &json!(1.0))
        );
        assert!(calibration["rewards"].as_array().unwrap().len() < 16);
        let easier = tasks
            .iter()
            .find(|task| task["variant"] == json!({"ancestors": [root["id"]], "harder": false}))
            .unwrap();
        assert_eq!((easier["opening"].as_array().unwrap().len(), &easier["source"]), (3, &root["source"]));
    }
    let calls = model.asked().len();
    site.run_jobs(&["synthesize", "calibrate"]);
    assert_eq!((training_tasks(&site), model.asked().len()), (tasks, calls));
}

#[test]
fn a_tool_that_the_world_gets_wrong_keeps_its_tasks_out_of_training() {
    let model = front_desk::model();
    let episodes =
        with_held_out_changed(|episode| episode["messages"][7]["content"] = "The boiler hums.".into());
    let config = format!("upstream = '{}'\nanchors.per_kind = 0\n", model.url);
    let site = front_desk::site_of(&episodes, &config);
    assert_says(site.run(&["run", "calibrate"]), "are unplayable");
    assert_says(&training_tasks(&site)[0]["calibration"]["obstacle"], "warm is below simulate.min_fidelity");
    assert!(training_tasks(&site).iter().all(|task| task["calibration"]["band"] == "unplayable"));
    site.run_jobs(&["curate"]);
    assert!(model.asked().is_empty() && site.rows("batches").is_empty());

    site.write("outrigger.toml", &(config + "simulate.min_fidelity = 0"));
    site.run_jobs(&["calibrate", "curate"]);
    assert_eq!(site.rows("batches").len(), 1);
}

#[test]
fn a_new_world_neither_empties_the_band_nor_starves_the_tasks_that_wait() {
    let model = front_desk::model();
    let config = format!("upstream = '{}'\ncurate.min_tasks = 1\ncalibrate.max_tasks = 3\n", model.url);
    let config = config + "anchors.per_kind = 0\n";
    let site = front_desk::site(&config);
    let calibrated = || training_tasks(&site).iter().filter(|task| task["calibration"].is_object()).count();
    for round in 1..3 {
        site.run_jobs(&["calibrate"]);
        assert_eq!(calibrated(), 3 * round);
        site.import(&(0..5).map(|at| front_desk::episode(200 + 5 * round as u64 + at)).collect::<Vec<_>>());
        site.run_jobs(&["mine", "simulate"]);
    }
    assert_says(site.run(&["run", "curate"]), "holds");

    site.write("outrigger.toml", &config.replace("max_tasks = 3", "generations = 0"));
    site.run_jobs(&["calibrate"]);
    assert_says(site.run(&["run", "calibrate"]), "no training task is waiting");
    site.write("outrigger.toml", &(config + "plugin.band.settings = { low = 0.0, high = 0.01 }"));
    assert_says(site.run(&["run", "calibrate"]), "0 of ");
}

#[test]
fn a_marker_in_held_out_episodes_reaches_no_rubric_world_batch_or_trainer() {
    const MARKER: &str = "zanzibar";
    let episodes = with_held_out_changed(|episode| {
        let text = episode["messages"].to_string().replace("Mx", &format!("Mx{MARKER}"));
        episode["messages"] =
            text.replace("that is wrong", &format!("that is wrong, {MARKER}")).parse().unwrap();
    });
    // It repeats all that it is shown, so whatever reaches it reaches a mode's name or a rubric.
    let writer =
        ScriptedLlm::start(|asked| Reply::Text(json!({"name": asked.prompt(), "questions": []}).to_string()));
    let model = front_desk::model();
    let site = front_desk::site_of(
        &episodes,
        &format!("upstream = '{}'\n{}", model.url, writer.config("writer", "writer")),
    );
    site.run_jobs(&["calibrate", "curate"]);
    let sidecar = site.serve(&model.url);
    let batch = trainer::lease(&sidecar);
    let mut seen = vec![
        batch.clone(),
        site.rows("rubrics").into(),
        site.rows("modes").into(),
        site.rows("worlds").into(),
    ];
    let stranger = json!({"name": front_desk::guest_in(&episodes.iter().find(|it| it.to_string().contains(MARKER)).unwrap()["messages"]).replace(MARKER, "")});
    for id in batch["tasks"].as_array().unwrap() {
        let task: Value = sidecar.admin(&format!("/api/v1/tasks/{}", id.as_str().unwrap())).json().unwrap();
        let post = |route, body| sidecar.post(route, &body).json::<Value>().unwrap();
        seen.push(post("env/reset", json!({"rollout": id, "task": id, "hinted": true})));
        for (turn, reply) in
            [front_desk::look_up(&task["opening"]), front_desk::call("find_guest", stranger.clone())]
                .iter()
                .enumerate()
        {
            seen.push(post("env/step", json!({"rollout": id, "turn": turn, "message": reply})));
        }
        seen.extend([post("env/score", json!({"rollout": id})), task]);
    }
    assert!(seen.len() > 80 && !writer.asked().is_empty());
    seen.extend(model.asked().into_iter().chain(writer.asked()).map(|asked| asked.body));
    assert!(!Value::from(seen).to_string().contains(MARKER));
    assert!(
        disk::holding(site.path("outrigger-data"), &hex::encode(MARKER)).is_empty(),
        "a world's content is hex"
    );
    assert!(Value::from(site.rows("tasks")).to_string().contains(MARKER), "the held-out tasks have it");
}
