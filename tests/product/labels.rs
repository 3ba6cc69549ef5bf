//! People's labels, and the weights that are fitted to them.

use serde_json::{Value, json};

use crate::support::{Site, assert_says, hotel};

/// Of 60 guests, the even ones complain and the odd ones give thanks.
fn labelled(has_failed: impl Fn(u64) -> bool) -> Site {
    let site = Site::new("split.held_out = 0.000001");
    let reaction = |room: u64| if room.is_multiple_of(2) { "No, that is wrong" } else { "Thanks" };
    site.import(
        &(0..62).map(|room| hotel::episode("dim", room, "dim", Some(reaction(room)))).collect::<Vec<_>>(),
    );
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
    let contrary = labelled(|room| room % 2 == 1);
    let fit = contrary.rows("fits").remove(0);
    assert_eq!(
        [&fit["kept"], &fit["unfitted_auroc"], &fit["fitted_auroc"]],
        [&json!(true), &json!(0.0), &json!(1.0)]
    );
    let ([complained, thanked], unfitted) =
        (scores(&contrary, "failure_score"), scores(&contrary, "unfitted_score"));
    assert!(complained < thanked && unfitted[0] > unfitted[1]);

    for site in [labelled(|room| room % 2 == 0), labelled(|room| room % 4 < 2)] {
        assert_eq!(site.rows("fits")[0]["kept"], false);
        assert_eq!(scores(&site, "failure_score"), unfitted);
    }
}

#[test]
fn a_label_outranks_a_reaction_and_can_be_taken_away() {
    let site = Site::new("");
    site.import(&[hotel::episode("dim", 1, "lock", Some("Thanks"))]);
    let after = |ending| {
        site.run(&["label", "1", ending]);
        site.run_jobs(&["mine", "synthesize"]);
        (site.episode("1")["findings"][0]["overruled"].take(), site.rows("tasks").len())
    };
    assert_eq!([after("failed"), after("none")], [(json!("label"), 0), (Value::Null, 1)]);
    assert_says(site.fail(&["label", "2", "good"]), r#"there is no episode "2""#);
}
