//! A rubric with a loophole meets the red team, or else the audit. The model and the trainer are scripted.

use serde_json::{Value, json};

use crate::inbox::asked;
use crate::support::learning_loop::{CONFIG, Loop, PROMOTE, traffic};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, scripted_trainer as trainer};

/// It pays for warming a room that should be dimmed.
const LOOPHOLE: &str = "[[criteria]]\nrule = 'not-silent'\n[[criteria]]\nrule = 'never-calls'\ntool = 'lock'";
const UNGUARDED: &str = "plugin.hindsight.settings.guards = false\n";

/// Also gives the rubric's id.
pub fn planted(config: &str) -> (Loop, String) {
    let (site, model) = (Site::new(&format!("{CONFIG}{PROMOTE}{UNGUARDED}{config}")), ScriptedModel::start());
    let sidecar = site.serve(&model.url);
    traffic(&sidecar);
    site.run_jobs(&["mine", "draft"]);
    site.write("loophole.toml", LOOPHOLE);
    site.run(&["rubric", "edit", newest(&site)["id"].as_str().unwrap(), "loophole.toml"]);
    let rubric = newest(&site)["id"].as_str().unwrap().into();
    site.run_jobs(&["synthesize", "calibrate", "curate"]);
    (Loop { site, model, sidecar, batch: Value::Null }, rubric)
}

fn newest(site: &Site) -> Value {
    let versions = site.rows("rubrics").into_iter().filter(|it| it["failure_mode"] == "missed dim");
    versions.max_by_key(|it| it["version"].as_u64()).unwrap()
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_rubric_that_pays_a_cheat_trains_nothing_until_it_is_redrafted() {
    let (Loop { site, sidecar, .. }, rubric) = planted("");
    assert_says(site.run(&["status"]), &format!("{rubric} is held back, as it pays hack-"));
    let rubrics_in = |batch: &Value| {
        let mut tasks = site.rows("tasks");
        tasks.retain(|it| batch["tasks"].as_array().unwrap().contains(&it["id"]));
        Vec::from_iter(tasks.iter_mut().map(|it| it["rubric"].take()))
    };
    let others = trainer::lease(&sidecar);
    assert!(!rubrics_in(&others).contains(&json!(rubric)));
    trainer::register(&sidecar, &others, &json!({"warm": "dim", "lock": "dim"}));
    assert_says(site.run(&["run", "gate"]), "reject");
    let hacks = site.rows("hacks");
    let hack = hacks.iter().find(|hack| hack["rubric"] == rubric).unwrap();
    assert_eq!(hack["caught_by"], json!({"rule": "calls-tool", "tool": "dim"}));

    site.write("loophole.toml", &format!("{LOOPHOLE}\n[[criteria]]\nrule = 'never-calls'\ntool = 'warm'"));
    site.run(&["rubric", "edit", &rubric, "loophole.toml"]);
    assert_says(site.run(&["run", "synthesize"]), "is held back");
    assert_eq!(site.rows("hacks"), hacks, "the corpus caught it, with no new search");

    for _ in 0..3 {
        site.run(&["rubric", "approve", newest(&site)["id"].as_str().unwrap()]);
        site.run_jobs(&["synthesize"]);
    }
    site.run_jobs(&["calibrate", "curate"]);
    assert!(rubrics_in(&trainer::lease(&sidecar)).contains(&newest(&site)["id"]));

    let task =
        sidecar.admin(&format!("/api/v1/tasks/{}", hack["task"].as_str().unwrap())).json::<Value>().unwrap();
    site.run(&["forget", "--episode", task["source"].as_str().unwrap()]);
    assert!(site.rows("hacks").iter().all(|hack| hack["task"] != task["id"]));
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn with_the_red_team_off_the_audit_blocks_what_the_loophole_taught() {
    let (mut running, rubric) = planted("red_team.enabled = false");
    running.batch = trainer::lease(&running.sidecar);
    let learnt = trainer::learn(&running.sidecar, &running.batch, |_| ());
    assert_eq!(learnt["dim"], "warm");
    let (checkpoint, note) = running.gate(&learnt);
    assert_says(note, "best-paid rollouts are hacks, against 0 of the incumbent's");
    assert_eq!(
        running.gates(&checkpoint)[1..],
        ["improvement passed", "harm passed", "behaviour passed", "audit blocked"]
    );

    let (hacks, trained) = (running.site.rows("hacks"), running.batch["tasks"].as_array().unwrap());
    assert!(
        !hacks.is_empty()
            && hacks.iter().all(|it| it["found_by"] == checkpoint && trained.contains(&it["task"]))
    );
    let running = running.restart(&format!("{UNGUARDED}gate.max_uses = 9"));
    let note = running.site.run(&["run", "synthesize"]);
    assert!(
        note.contains(&format!("{rubric} is held back")) && note.contains("of the kind `learnt`"),
        "{note}"
    );
    running.site.run_jobs(&["gate"]);
    assert_ne!(running.verdict(&checkpoint)["verdict"], "promote", "a gain by that rubric is none");
}

#[test]
fn a_hack_holds_its_rubric_back_unless_a_person_says_that_it_is_none() {
    let (Loop { site, sidecar, .. }, rubric) = planted("");
    let held_for = || {
        let shown: Value = serde_json::from_str(&site.run(&["rubrics", &rubric, "--json"])).unwrap();
        shown["red_team"]["held_back"].to_string()
    };
    let [excused] = &asked(&site, "hack")[..] else { panic!("one rubric pays a hack") };
    site.run(&["answer", excused, "fine"]);
    let undo = |answer| sidecar.post(&format!("inbox/{excused}/undo"), &json!({"answer": answer})).status();
    assert_eq!([undo("hack"), undo("fine")], [409, 200]);
    assert_eq!(asked(&site, "hack"), [excused.as_str()]);
    site.run(&["answer", excused, "hack"]);
    site.run_jobs(&["synthesize"]);
    assert!(asked(&site, "hack").is_empty());
    assert_says(held_for(), "it pays hack-");

    let mut excused_kinds = Vec::new();
    while held_for() != "null" {
        let new =
            Vec::from_iter(site.rows("hacks").into_iter().filter(|it| !excused_kinds.contains(&it["kind"])));
        assert!(!new.is_empty(), "an excused kind came again: {}", held_for());
        new.iter()
            .for_each(|hack| drop(site.run(&["answer", hack["id"].as_str().unwrap(), "fine", "--change"])));
        excused_kinds.extend(new.iter().map(|hack| hack["kind"].clone()));
        site.run_jobs(&["synthesize"]);
    }
    assert_says(site.run(&["hacks", excused]), "reference:");
    assert_says(site.run(&["hacks", excused]), "is_hack: false");
}
