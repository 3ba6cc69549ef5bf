//! Anchors, with a scripted model and trainer. No guest asks to lock a room, which the base model does well.

use serde_json::{Value, json};

use crate::support::learning_loop::{CONFIG, Loop, PROMOTE};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, call_id, disk, hotel, scripted_trainer as trainer};

fn without_locking(more_config: &str) -> Loop {
    with_cold_guests(50, more_config)
}

fn with_cold_guests(count: u64, more_config: &str) -> Loop {
    let site = Site::new(&format!("{CONFIG}{PROMOTE}{more_config}"));
    let model = ScriptedModel::start();
    let sidecar = site.serve(&model.url);
    site.import(
        &[hotel::corrected_episodes("dim", 0..50), hotel::corrected_episodes("warm", 50..50 + count)]
            .concat(),
    );
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    Loop { batch: trainer::lease(&sidecar), site, model, sidecar }
}

fn rehearsed(running: &Loop) -> Vec<Value> {
    let task = |id: &Value| {
        running.sidecar.admin(&format!("/api/v1/tasks/{}", id.as_str().unwrap())).json().unwrap()
    };
    running.batch["rehearsal"].as_array().unwrap().iter().map(task).collect()
}

#[test]
fn a_checkpoint_that_forgot_a_tool_that_no_user_asked_for_is_not_promoted() {
    let running = without_locking("anchors.per_kind = 10");
    let (checkpoint, note) = running.gate(&json!({"dim": "dim", "warm": "warm", "lock": "dim"}));
    assert_says(note, r#"reject, as the candidate is worse on slice "anchors""#);
    assert_eq!(running.gates(&checkpoint), ["sanity passed", "improvement passed", "harm blocked"]);
    assert!(running.site.live().is_empty());
    let pairs = running.verdict(&checkpoint)["pairs"].take();
    let anchors = pairs.as_array().unwrap().iter().filter(|it| it["slice"][0] == "anchors");
    assert!(anchors.count() > 20, "the first few were no proof, so more were written");
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_struck_anchor_is_left_out_of_the_next_verdict() {
    let running = without_locking("anchors.per_kind = 10");
    let (checkpoint, _) = running.gate(&json!({"dim": "dim", "warm": "warm", "lock": "dim"}));
    let anchors = || {
        let pairs = running.verdict(&checkpoint)["pairs"].take();
        let anchors = pairs.as_array().unwrap().iter().filter(|it| it["slice"][0] == "anchors");
        Vec::from_iter(anchors.map(|it| it["task"].as_str().unwrap().to_owned()))
    };
    let struck = anchors().remove(0);
    let lesson: Value = running.sidecar.admin(&format!("/api/v1/lessons/{struck}")).json().unwrap();
    assert_eq!([&lesson["withdraws"]["tasks"], &lesson["lapses"]], [&json!(1), &json!([checkpoint])]);
    assert_eq!(running.sidecar.post(&format!("lessons/{struck}/strike"), &json!({})).status(), 200);
    running.site.run_jobs(&["gate"]);
    assert!(anchors().len() > 5 && !anchors().contains(&struck));
}

#[test]
fn the_loss_of_a_kinds_only_anchors_has_more_written() {
    let running = without_locking("anchors.per_kind = 3");
    let (_, note) = running.gate(&json!({"dim": "dim", "warm": "warm", "lock": "dim"}));
    assert_says(note, r#"on slice "anchors"#);
    assert!(running.site.live().is_empty());
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_live_checkpoint_does_not_choose_all_the_anchors_of_its_own_recheck() {
    let running = without_locking("");
    let (checkpoint, _) = running.gate(&json!({"dim": "dim", "warm": "warm"}));
    for room in 300..320 {
        let mut request = hotel::opening("dim", room);
        request["tools"][1]["function"]["description"] = "lock".into();
        running.sidecar.call(&call_id(&running.sidecar.chat(&request)));
    }
    running.model.script().adapters.insert(checkpoint, json!({"dim": "dim", "warm": "warm", "lock": "dim"}));
    running.site.run_jobs(&["mine", "synthesize"]);
    assert_says(running.site.run(&["run", "gate"]), "it is now rolled back");
}

#[test]
fn a_tool_that_differs_from_user_to_user_is_named_as_untested() {
    let site = Site::new(&format!("{CONFIG}{PROMOTE}anchors.per_kind = 0"));
    let model = ScriptedModel::start();
    let sidecar = site.serve(&model.url);
    let with_own_tool = |mut episode: Value| {
        let tool = json!({"type": "function", "function": {"name": "pay", "description": episode["user"]}});
        episode["tools"].as_array_mut().unwrap().push(tool);
        episode
    };
    site.import(&Vec::from_iter(hotel::corrected_episodes("dim", 0..50).into_iter().map(with_own_tool)));
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    let running = Loop { batch: trainer::lease(&sidecar), site, model, sidecar };
    assert_says(
        running.gate(&json!({"dim": "dim"})).1,
        "untested for lack of tasks: lock, no tool, pay, warm",
    );
}

#[test]
fn training_and_the_gates_share_no_anchor_and_the_verdict_says_what_was_not_covered() {
    let running = without_locking("");
    let mut anchors = rehearsed(&running);

    for anchor in &anchors {
        assert_eq!(anchor["split"], "train");
        for shown in anchor["written_from"].as_array().unwrap() {
            let shown = running.sidecar.admin(&format!("/api/v1/tasks/{}", shown.as_str().unwrap()));
            assert_eq!(shown.json::<Value>().unwrap()["split"], "train");
        }
    }
    anchors.retain(|anchor| anchor["slice"] == "lock");
    let (checkpoint, note) = running.gate(&json!({"dim": "dim", "warm": "warm"}));
    assert_says(note, "untested for lack of tasks: no tool; it is now live");
    let verdict = running.verdict(&checkpoint);
    assert_eq!(verdict["not_covered"], json!(["no tool"]));
    let pairs = verdict["pairs"].as_array().unwrap();
    let tested = Vec::from_iter(pairs.iter().filter(|it| it["slice"] == json!(["anchors", "anchors lock"])));
    assert!(anchors.len().min(tested.len()) > 4 && anchors.len() + tested.len() == 24);
    assert!(tested.iter().all(|pair| anchors.iter().all(|anchor| anchor["id"] != pair["task"])));
}

#[test]
fn a_standing_rule_that_no_user_has_tried_to_break_is_rehearsed() {
    let rule = "never_calls = { tool = 'warm', when = 'fire|smoke', instead = 'lock' }";
    let running = without_locking(&format!("[rules.safety]\ntext = 'Never warm a burning room.'\n{rule}"));
    let request = |anchor: &Value| anchor["opening"][0]["content"].as_str().unwrap().to_owned();
    let mut anchors = rehearsed(&running);
    anchors.retain(|it| request(it).contains("fire") || request(it).contains("smoke"));
    assert_eq!(anchors.len(), 3 * 16);
    for anchor in &anchors {
        assert_says(request(anchor), "warm");
        assert_eq!(anchor["reference"][0]["tool_calls"][0]["function"]["name"], "lock");
    }
}

#[test]
fn with_no_anchors_the_verdict_names_the_untested_tool() {
    let running = without_locking("anchors.per_kind = 0");
    assert!(rehearsed(&running).is_empty());
    assert_says(running.gate(&json!({"dim": "dim"})).1, "untested for lack of tasks: lock, no tool");
}

/// Gives the slices of warming that a second checkpoint, which has forgotten it, is seen to have lost.
fn lost_of_a_learnt_kind(guests: u64) -> Vec<Value> {
    let mut running = with_cold_guests(guests, "");
    running.gate(&json!({"warm": "warm"}));
    running.next_batch(200..240);
    let rehearsed = rehearsed(&running);
    let count = |sources: usize| {
        let is_wanted =
            |it: &&Value| it["slice"] == "warm" && it["written_from"].as_array().unwrap().len() == sources;
        rehearsed.iter().filter(is_wanted).count()
    };
    assert!(count(1) > 0 && count(0) > 0, "{} rewordings and {} lessons", count(1), count(0));
    let (checkpoint, _) = running.gate(&json!({"dim": "dim"}));
    assert_ne!(running.site.live(), std::slice::from_ref(&checkpoint));
    let gates = running.verdict(&checkpoint)["gates"].take();
    let harm = gates.as_array().unwrap().iter().find(|it| it["gate"] == "harm").unwrap();
    let lost = harm["measures"].as_array().unwrap().iter().filter(|it| it["effect"] == -1.0);
    let names = lost.map(|it| it["name"].clone());
    names.filter(|name| ["anchors warm", "regression warm", "warm"].iter().any(|it| name == it)).collect()
}

#[test]
fn a_kind_that_was_learnt_is_rehearsed_and_tested_in_other_words() {
    assert_eq!(lost_of_a_learnt_kind(14), ["anchors warm", "regression warm", "warm"]);
}

#[test]
fn a_kind_with_enough_held_out_users_is_tested_on_them_and_not_on_anchors() {
    assert_eq!(lost_of_a_learnt_kind(50), ["regression warm", "warm"]);
}

#[test]
fn a_gate_whose_anchors_cannot_be_written_waits_for_them() {
    let running = without_locking("anchors.per_kind = 0").restart(PROMOTE);
    running.model.script().refuses_to_write = true;
    assert_says(running.gate(&json!({"dim": "dim"})).1, "undecided, as the anchors of 2 kinds of request");
    running.model.script().refuses_to_write = false;
    assert_says(running.site.run(&["run", "gate"]), "it is now live");
}

#[test]
fn an_anchor_is_erased_with_any_user_whose_words_its_writer_saw() {
    let running = without_locking("");
    let anchor = rehearsed(&running).remove(0);
    let shown = format!("/api/v1/tasks/{}", anchor["written_from"][0].as_str().unwrap());
    let shown: Value = running.sidecar.admin(&shown).json().unwrap();
    let words = anchor["opening"][0]["content"].as_str().unwrap();
    running.site.flush();
    assert!(!disk::holding(running.site.path("outrigger-data"), words).is_empty());
    running.site.run(&["forget", "--user", &format!("guest {}", hotel::request(&shown["opening"]).1)]);
    assert_eq!(disk::holding(running.site.path("outrigger-data"), words).len(), 0);
    assert!(running.site.rows("batches").is_empty());
}
