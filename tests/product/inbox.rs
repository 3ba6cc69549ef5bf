//! The inbox's questions, and what their answers change. Its hacks are in `red_team`.

use serde_json::{Value, json};

use crate::support::learning_loop::{Loop, PROMOTE};
use crate::support::scripted_judge::{self as judge, answering, says};
use crate::support::{Site, assert_says, hotel};

pub fn asked(site: &Site, kind: &str) -> Vec<String> {
    let own = site.rows("inbox").into_iter().filter(|question| question["kind"] == kind);
    own.map(|question| question["id"].as_str().unwrap().into()).collect()
}

#[test]
fn an_answer_where_judges_disagree_is_a_label_that_the_next_run_uses() {
    let model = judge::start(|asked, reply| {
        let dissents = asked.body["model"] == "second" && asked.prompt().contains("dim room 2\"");
        says(if dissents { answering("good", reply) } else { reply })
    });
    let config = ["first", "second"].map(|name| model.config(name, "judge")).concat();
    let site = judge::site(&config, &[hotel::episode("dim", 2, "lock", None)]);
    site.run_jobs(&["qualify", "judge"]);
    let [id] = &asked(&site, "episode")[..] else { panic!("one episode is in doubt") };
    assert_says(site.run(&["inbox"]), "the judges disagree");
    assert_says(site.fail(&["answer", id, "approve"]), "is `good` or `failed`");

    site.run(&["answer", id, "FAILED"]);
    assert_says(site.run(&["inbox"]), "nothing needs a person now");
    site.run_jobs(&["mine"]);
    assert_eq!(site.episode("2")["label"], json!({"failed": true, "source": "person"}));
    assert_eq!(site.rows("status")[0]["failed"], 1);
}

#[test]
fn a_promotion_comes_first_and_each_answer_takes_its_question_away() {
    let running = Loop::up_to_a_batch(&format!("{PROMOTE}gate.approvers = ['on-call']"), &[]);
    let (checkpoint, _) = running.gate(&json!({"dim": "dim", "warm": "warm"}));
    let site = &running.site;
    assert_eq!(site.rows("inbox")[0]["id"], checkpoint);
    assert_says(site.fail(&["answer", &checkpoint, "approve", "--by", "intern"]), "not in gate.approvers");
    assert_says(site.run(&["answer", &checkpoint, "approve", "--by", "on-call"]), "it is live");

    let [kept, retired] = &asked(site, "rubric")[..] else { panic!("two tools were missed") };
    site.run(&["answer", kept, "approve"]);
    site.run(&["answer", retired, "retire"]);
    assert_eq!(site.rows("inbox"), [] as [Value; 0]);
    site.run_jobs(&["draft", "synthesize"]);
    let is_used = |rubric: &String| site.rows("tasks").iter().any(|task| task["rubric"] == *rubric);
    assert_eq!([is_used(kept), is_used(retired)], [true, false]);

    for noun in [
        "episodes",
        "calls",
        "modes",
        "rubrics",
        "tasks",
        "rollouts",
        "batches",
        "checkpoints",
        "releases",
        "versions",
        "runs",
    ] {
        let id = site.rows(noun)[0]["id"].take();
        let shown: Value = serde_json::from_str(&site.run(&[noun, id.as_str().unwrap(), "--json"])).unwrap();
        assert_eq!(shown["id"], id, "{noun}");
        assert_says(site.run(&[noun, id.as_str().unwrap()]), &format!("id: {}", id.as_str().unwrap()));
    }
    assert_says(site.run(&["verdicts", &checkpoint]), "verdict: promote");
    let task = running.verdict(&checkpoint)["pairs"][0]["task"].take();
    let both = site.run(&["verdicts", &checkpoint, "--task", task.as_str().unwrap()]);
    assert!(both.contains("\nincumbent:") && both.contains("\ncandidate:"), "{both}");
    assert_says(site.run(&["timeline"]), &format!("live: {checkpoint}"));
    assert_says(site.run(&["tasks", "--histogram"]), "in band  ####");
    assert_says(site.fail(&["tasks", "../status"]), "there is no task");
}

#[test]
fn a_draft_beside_an_approved_version_can_be_turned_down_alone() {
    let site = Site::new("split.held_out = 0.000001\nplugin.hindsight.settings.guards = false");
    site.import(&hotel::corrected_episodes("dim", 0..6));
    site.run_jobs(&["mine", "draft"]);
    let [first] = &asked(&site, "rubric")[..] else { panic!("one tool was missed") };
    assert_says(site.fail(&["answer", first, "keep"]), "no version of it is approved");
    site.write("loose.toml", "criteria = [{ rule = 'not-silent' }, { rule = 'never-calls', tool = 'lock' }]");
    site.run(&["rubric", "edit", first, "loose.toml"]);
    site.run_jobs(&["synthesize"]);
    let [redraft] = &asked(&site, "rubric")[..] else { panic!("the red team has a remedy") };
    assert_says(site.run(&["inbox"]), &format!("{redraft} approve|keep"));
    assert_says(site.run(&["rubric", "diff", first, redraft]), "+ no forbidden call of lock");
    assert_says(site.run(&["answer", redraft, "keep"]), "version 2 stays in use");
    assert!(asked(&site, "rubric").is_empty());
    assert_eq!(site.rows("status")[0]["rubrics"], 1);
    assert_eq!(site.rows("status")[0]["stalls"][0]["kind"], "held-back");
}
