//! People's labels, and the weights that are fitted to them.

use serde_json::{Value, json};

use crate::support::{Site, assert_says, hotel};

/// In turn, a guest complains, a tool fails, and a guest gives thanks. The last three have no label.
pub fn labelled(has_failed: impl Fn(u64) -> bool) -> Site {
    let site = Site::new("split.held_out = 0.000001");
    let episode = |room| match room % 3 {
        0 => hotel::episode("dim", room, "dim", Some("No, that is wrong")),
        1 => hotel::tool_failure(room),
        _ => hotel::episode("dim", room, "dim", Some("Thanks")),
    };
    site.import(&(0..63).map(episode).collect::<Vec<_>>());
    let sidecar = site.serve("http://127.0.0.1:0");
    for room in 0..60 {
        let label = json!({"episode": room.to_string(), "failed": has_failed(room)});
        sidecar.post("labels", &label).error_for_status().unwrap();
    }
    site.run_jobs(&["mine"]);
    site
}

#[test]
fn a_fit_is_used_only_if_it_does_better_on_labels_that_it_has_not_seen() {
    let scores = |site: &Site, key| ["60", "61"].map(|name| site.episode(name)[key].as_f64().unwrap());
    let idle_complaints = labelled(|room| room % 3 == 1);
    let fit = idle_complaints.rows("fits").remove(0);
    assert!(fit["kept"] == true && fit["fitted_auroc"] == 1.0 && fit["unfitted_auroc"].as_f64() < Some(0.8));
    let [fitted, unfitted] = ["failure_score", "unfitted_score"].map(|key| scores(&idle_complaints, key));
    assert!(fitted[0] < fitted[1] && unfitted[0] > unfitted[1]);

    let as_the_signals_say = labelled(|room| room % 3 < 2);
    assert_eq!(as_the_signals_say.rows("fits")[0]["kept"], false);
    assert_eq!(scores(&as_the_signals_say, "failure_score"), unfitted);
}

#[test]
fn a_label_outranks_a_reaction_and_can_be_taken_away() {
    let site = Site::new("");
    site.import(&[hotel::episode("lock", 1, "lock", Some("Thanks"))]);
    let after = |ending| {
        site.run(&["label", "1", ending]);
        site.run_jobs(&["mine", "synthesize"]);
        (site.episode("1")["findings"][0]["overruled"].take(), site.rows("tasks").len())
    };
    assert_eq!([after("failed"), after("none")], [(json!("label"), 0), (Value::Null, 1)]);
    assert_says(site.fail(&["label", "2", "good"]), r#"there is no episode "2""#);
}

/// The agent warms or dims a room, in words that differ, and nobody objects.
fn ended(room: u64, outcome: Value) -> Value {
    let mut episode = hotel::episode("dim", room, if room.is_multiple_of(2) { "dim" } else { "warm" }, None);
    episode["result"] = json!({"reward": outcome});
    episode
}

#[test]
fn a_logs_own_outcomes_are_labels_from_which_words_and_calls_are_weighed() {
    let site = Site::new("split.held_out = 0.000001");
    let outcome = |room| if room < 40 { json!(1 - room % 2) } else { Value::Null };
    site.write(
        "log.jsonl",
        &String::from_iter((0..42).map(|room| format!("{}\n", ended(room, outcome(room))))),
    );
    let log = site.path("log.jsonl").display().to_string();
    assert_says(
        site.fail(&["import", &log, "--outcome", "reward"]),
        "no line with `messages` has the field `reward`",
    );
    site.run(&["label", "0", "failed"]);
    assert_says(site.run(&["import", &log, "--outcome", "result.reward"]), "40 chats have a label");
    site.run_jobs(&["mine"]);

    assert_eq!(["0", "1", "2"].map(|name| site.episode(name)["label"]["failed"].take()), [true, true, false]);
    let scores = |key| ["40", "41"].map(|name| site.episode(name)[key].as_f64().unwrap());
    assert!(
        scores("unfitted_score") == [0.5; 2]
            && scores("failure_score")[0] < 0.3
            && scores("failure_score")[1] > 0.7
    );
}

#[test]
fn the_run_that_differs_from_the_others_of_its_request_ranks_as_the_likeliest_failure() {
    let run = |(number, (request, state, tool)): (usize, (&str, &str, &str))| {
        let call = |name: &str| json!({"role": "assistant", "tool_calls": [{"id": "1", "name": name, "arguments": {"stay": "K4X9"}}]});
        let result = |text: &str| json!({"role": "tool", "tool_call_id": "1", "content": text});
        let messages = json!([{"role": "user", "content": request}, call("get_stay"), result(state), call(tool), result("ok")]);
        // The odd one's change is at a turn that the others do not have.
        let mut messages = messages.as_array().unwrap().clone();
        if tool == "cancel_stay" {
            messages.splice(3..3, [call("get_rate"), result("90")]);
        }
        json!({"id": number, "messages": messages})
    };
    let (extend, pay) =
        ("Please extend stay K4X9 until Monday", "Charge everything owed against card, for K4X9");
    let same = (extend, "open", "extend_stay");
    let runs = [
        same,
        same,
        same,
        (extend, "open", "cancel_stay"),
        (extend, "extended", "move_stay"),
        (pay, "open", "pay"),
    ];
    let site = Site::new("split.held_out = 0.000001");
    site.import(&Vec::from_iter(runs.into_iter().enumerate().map(run)));
    assert!(!site.run(&["run", "mine"]).contains("calls failed"));
    let kinds = ["0", "3", "4", "5"]
        .map(|name| site.episode(name)["findings"].as_array().unwrap().last().map(|it| it["kind"].clone()));
    assert_eq!(json!(kinds), json!(["runs-agree", "runs-disagree", null, null]));
    assert_eq!(site.episode("3")["blamed_turn"], 5);
}
