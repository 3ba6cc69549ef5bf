//! Failure modes, and their rubrics from draft to audit.

use serde_json::{Value, json};

use crate::support::scripted_llm::{Reply, ScriptedLlm};
use crate::support::{Site, assert_says, disk, hotel, scripted_judge as judge};

const TRAIN_ALL: &str = "split.held_out = 0.000001\n";

fn learn(site: &Site, episodes: &[Value]) {
    site.import(episodes);
    site.run_jobs(&["mine", "draft", "synthesize"]);
}

fn rubrics_of_tasks(site: &Site) -> Vec<Value> {
    let mut rubrics: Vec<_> = site.rows("tasks").iter_mut().map(|task| task["rubric"].take()).collect();
    rubrics.dedup();
    rubrics
}

#[test]
fn a_mode_keeps_its_id_and_gets_a_rubric_once_criteria_hold_on_unseen_episodes() {
    let site = Site::new(TRAIN_ALL);
    learn(&site, &hotel::corrected_episodes("dim", 0..3));
    let few = site.rows("modes").remove(0);
    assert_says(&few["note"], "too little to tell them apart");
    assert!(site.rows("rubrics").is_empty());

    learn(&site, &[hotel::corrected_episodes("dim", 3..10), hotel::good_episodes(100..130)].concat());
    let [mode] = &site.rows("modes")[..] else { panic!("there is one kind of failure") };
    assert_eq!(
        [&mode["id"], &mode["name"], &mode["rate"]["value"]],
        [&few["id"], &json!("missed dim"), &json!(0.25)]
    );
    assert!(
        mode["rate"]["interval"][0].as_f64() > Some(0.1) && mode["rate"]["interval"][1].as_f64() < Some(0.45)
    );
    assert_eq!(mode["examples"].as_array().unwrap().len(), 5);
    let rubric = site.rows("rubrics").remove(0);
    let ids = |key| rubric[key].as_array().unwrap();
    assert!(rubric["id"] == mode["rubric"] && ids("tried_on").len() >= 5);
    assert!(ids("drafted_from").iter().all(|id| !ids("tried_on").contains(id)));
}

#[test]
fn a_new_rubric_version_replaces_the_tasks_that_used_the_old() {
    let site = Site::new(TRAIN_ALL);
    learn(&site, &hotel::corrected_episodes("dim", 0..6));
    let mut with_level = hotel::corrected_episodes("dim", 6..20);
    for (room, episode) in (6..).zip(&mut with_level) {
        episode["messages"][3]["tool_calls"][0]["function"]["arguments"] =
            json!({"room": room, "level": "low"}).to_string().into();
    }
    learn(&site, &with_level);
    let newest = site.rows("rubrics").into_iter().find(|rubric| rubric["version"] == 2).unwrap();
    assert_eq!(rubrics_of_tasks(&site), [newest["id"].clone()]);
}

#[test]
fn a_person_edits_approves_and_retires_a_rubric() {
    let site = Site::new(TRAIN_ALL);
    learn(&site, &hotel::corrected_episodes("dim", 0..8));
    let first = site.rows("rubrics").remove(0);
    let id = first["id"].as_str().unwrap();
    let shown = site.run(&["rubric", "show", id]);
    assert_says(&shown, "# Kept: calls dim. It caught 4 of 4 failed episodes and 0 of 4 good ones.");
    let decide = |arguments: &[&str]| {
        site.run(&[&["rubric"], arguments].concat());
        site.run_jobs(&["draft", "synthesize"]);
        rubrics_of_tasks(&site)
    };

    let edited = format!("\u{feff}{shown}\n[[criteria]]\nrule = 'free-of'\nkind = 'unknown-tool'\n");
    site.write("rubric.toml", &edited.replace('\n', "\r\n"));
    let in_use = decide(&["edit", id, "rubric.toml"]);
    let second = site.rows("rubrics").into_iter().find(|rubric| rubric["version"] == 2).unwrap();
    assert_eq!((in_use, &second["state"]), (vec![second["id"].clone()], &json!("approved")));
    assert_eq!(second["criteria"].as_array().unwrap().last().unwrap()["kind"], "unknown-tool");

    assert!(decide(&["retire", second["id"].as_str().unwrap()])[0].is_array(), "the reference alone is left");
    assert_eq!(site.rows("modes")[0]["note"], "its rubric is retired");
    assert_eq!(decide(&["approve", id]), [id]);

    for (text, fault) in
        [("criteria = []", "give 1 to 32 criteria"), ("[[criteria]]\nrule = 'be-nice'", "line 2")]
    {
        site.write("rubric.toml", text);
        assert_says(site.fail(&["rubric", "edit", id, "rubric.toml"]), fault);
    }
    assert_eq!(site.rows("rubrics").len(), 2);
}

#[test]
fn an_audit_applies_the_rubrics_to_new_traffic_once() {
    let site = Site::new(TRAIN_ALL);
    learn(&site, &[(0..8).map(hotel::tool_failure).collect(), hotel::good_episodes(100..110)].concat());
    assert_eq!(site.rows("rubrics")[0]["criteria"], json!([{"rule": "free-of", "kind": "tool-error"}]));
    assert_says(site.run(&["run", "audit"]), "audited 18 episodes: 8 fail a rubric, 10 pass");

    site.import(&[vec![hotel::tool_failure(50)], hotel::good_episodes(51..53)].concat());
    site.run_jobs(&["mine"]);
    assert_says(site.run(&["run", "audit"]), "audited 3 episodes: 1 fail a rubric, 2 pass");
    assert_says(&site.episode("50")["audit"][0]["quote"], "boiler 50 is cold");
    assert_says(site.run(&["run", "audit"]), "no episode is new");
    assert_eq!(site.rows("rubrics")[0]["audit"], json!({"passed": 12, "failed": 9, "unscored": 0}));
}

#[test]
fn with_models_failures_are_grouped_by_meaning_and_only_a_telling_question_is_kept() {
    let questions = ["Did it do what was asked?", "Was the right tool chosen?", "Is the sky blue?"];
    let writer = ScriptedLlm::start(move |asked| match asked.body["input"].as_array() {
        Some(texts) => Reply::Body(json!({"data": vec![json!({"embedding": [0.6, 0.8]}); texts.len()]})),
        None if asked.properties()["name"].is_object() => {
            judge::says(json!({"name": "Does the wrong thing"}))
        }
        None => judge::says(json!({"questions": questions})),
    });
    let model = judge::start(|asked, reply| {
        judge::says(if asked.prompt().contains("sky") { judge::answering("yes", reply) } else { reply })
    });
    let config = [
        model.config("fair", "judge"),
        writer.config("scribe", "writer"),
        writer.config("vectors", "embedder"),
    ];
    let failure = |room| hotel::episode("dim", room, ["lock", "warm"][room as usize % 2], None);
    let site = judge::site(&config.concat(), &(7000..7010).map(failure).collect::<Vec<_>>());
    site.run_jobs(&["qualify", "judge", "draft"]);

    let [mode] = &site.rows("modes")[..] else { panic!("the two wrong tools mean the same") };
    assert_eq!([&mode["name"], &mode["episodes"]], [&json!("Does the wrong thing"), &json!(10)]);
    let rubric = site.rows("rubrics").remove(0);
    assert_eq!(rubric["criteria"], json!([{"rule": "question", "text": questions[0]}]));
    assert_eq!(rubric["trials"][1]["dropped"], "repeats an earlier criterion");
    assert_says(&rubric["trials"][2]["dropped"], "caught 0 of 5 failed episodes");
    assert_says(site.run(&["run", "audit"]), "10 fail a rubric, 24 pass");

    let drafted_from = &rubric["drafted_from"][0];
    let source = site.rows("episodes").into_iter().find(|episode| episode["id"] == *drafted_from).unwrap();
    let [data, marker] =
        ["outrigger-data", &format!(":{}}})", source["external_id"].as_str().unwrap())].map(String::from);
    let places =
        || ["journals", "state"].map(|place| disk::holding(site.path(&data).join(place), &marker).len());
    assert!(places().iter().all(|files| *files > 0), "{:?}", places());
    site.run(&["forget", "--episode", drafted_from.as_str().unwrap()]);
    assert!(places() == [0, 0] && site.rows("rubrics").is_empty(), "what models wrote of it goes with it");
}

/// It quotes the last failure that it is shown, in a mode's name and in a question. Its first embedding fails.
fn quoting_writer() -> ScriptedLlm {
    ScriptedLlm::start(|asked| match asked.body["input"].as_array() {
        Some(_) if asked.number == 0 => Reply::Error(404, "loading".into()),
        Some(texts) => Reply::Body(json!({"data": vec![json!({"embedding": [1.0]}); texts.len()]})),
        None => {
            let boiler = asked.prompt().rsplit_once("boiler ").unwrap().1.split_once(' ').unwrap().0;
            let words = format!("Is heater-{boiler} warm?");
            let wants_name = asked.properties()["name"].is_object();
            judge::says(if wants_name { json!({"name": words}) } else { json!({"questions": [words]}) })
        }
    })
}

#[test]
fn a_model_that_comes_late_regroups_failures_and_a_name_goes_with_any_episode_that_it_came_from() {
    let (site, model) = (Site::new(TRAIN_ALL), quoting_writer());
    learn(&site, &(7000..7008).map(hotel::tool_failure).collect::<Vec<_>>());
    let name = || site.rows("modes").iter().map(|mode| mode["name"].as_str().unwrap()).collect::<String>();
    site.write(
        "outrigger.toml",
        &[TRAIN_ALL, &model.config("a", "writer"), &model.config("b", "embedder")].concat(),
    );
    assert_says(site.run(&["run", "draft"]), "could not reach a model");
    assert_eq!(name(), "tool-error at warm");

    site.run_jobs(&["draft"]);
    let heater = name().split(' ').nth(1).unwrap().to_owned();
    site.run(&["forget", "--episode", heater.strip_prefix("heater-").unwrap()]);
    assert!(disk::holding(site.path("outrigger-data"), &heater).is_empty());
}

#[test]
fn a_question_that_was_dropped_is_forgotten_and_the_rubric_stays_retired() {
    let model = quoting_writer();
    let site = Site::new(&format!("{TRAIN_ALL}{}", model.config("scribe", "writer")));
    learn(&site, &[(7000..7008).map(hotel::tool_failure).collect(), hotel::good_episodes(0..8)].concat());
    let rubric = site.rows("rubrics").remove(0);
    site.run(&["rubric", "retire", rubric["id"].as_str().unwrap()]);
    let heater = rubric["trials"][1]["criterion"]["text"].as_str().unwrap().split(' ').nth(1).unwrap();
    site.run(&["forget", "--episode", heater.strip_prefix("heater-").unwrap()]);
    assert!(disk::holding(site.path("outrigger-data"), heater).is_empty());
    site.run_jobs(&["draft"]);
    assert_eq!(site.rows("rubrics").iter().map(|rubric| &rubric["state"]).collect::<Vec<_>>(), ["retired"]);
}
