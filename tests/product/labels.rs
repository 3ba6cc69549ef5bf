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
