//! Finding episodes, in a store that is counted at each request and in one that is too large for that.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Site, assert_says, eventually, hotel};

fn found(site: &Site, filters: &[&str]) -> Vec<String> {
    let lines = site.run(&[&["episodes", "--json"], filters].concat());
    let name = |line| serde_json::from_str::<Value>(line).unwrap()["external_id"].as_str().unwrap().into();
    let names: Vec<String> = lines.lines().map(name).collect();
    let distinct = BTreeSet::from_iter(names.clone());
    assert_eq!(distinct.len(), names.len());
    distinct.into_iter().collect()
}

#[test]
fn text_is_found_as_it_was_written_and_filters_narrow_it() {
    let site = Site::new("split.held_out = 0.000001");
    let odd = hotel::episode("dim", 7, "dim", Some("The \"Åre\" suite (a.b) \\ is\ncold"));
    site.import(
        &[hotel::good_episodes(100..160), hotel::corrected_episodes("warm", 200..230), vec![odd]].concat(),
    );
    site.run_jobs(&["mine", "draft"]);
    for text in ["\"åRE\" SUITE", "(a.b) \\ is", "is\ncold", "guest 7", "{\"room\":7}"] {
        assert_eq!(found(&site, &["--search", text]), ["7"], "{text}");
    }
    for text in ["a.c", "tool_call_id", "(a..)"] {
        assert!(found(&site, &["--search", text]).is_empty(), "{text}");
    }
    let mode = site.rows("modes").into_iter().find(|it| it["name"] == "missed warm").unwrap();
    for (filters, count) in [
        (&["--search", "room"][..], 91),
        (&["--search", "warm room", "--state", "failed"], 30),
        (&["--state", "failed"], 30),
        (&["--mode", mode["id"].as_str().unwrap()], 30),
        (&["--agent", "default"], 91),
        (&["--agent", "other"], 0),
    ] {
        assert_eq!(found(&site, filters).len(), count, "{filters:?}");
    }
    let conversation = site.run(&["episodes", site.episode("200")["id"].as_str().unwrap()]);
    assert_says(conversation, "1 assistant:\n  lock({\"room\":200})\n! corrected");
}

#[test]
fn a_large_stores_counts_catch_up_after_a_run_and_what_is_forgotten_is_gone_at_once() {
    let site = Site::new("");
    let chat = |id: u64| {
        let turns = (0..50).flat_map(|turn| {
            ["user", "assistant"].map(|role| json!({"role": role, "content": format!("{id}.{turn}")}))
        });
        json!({"id": id, "messages": turns.collect::<Value>()})
    };
    site.import(&Vec::from_iter((0..101).map(chat)));
    let sidecar = site.serve("http://127.0.0.1:1");
    let get = |path: &str| sidecar.admin(&format!("/api/v1/{path}")).json::<Value>().unwrap();
    assert_eq!(get("status")["episodes"], 101);
    // The sidecar's own first count may come between two requests.
    let counted_at = || get("status")["counted_at"].clone();
    eventually("two requests to share a count", || (counted_at() == counted_at()).then_some(()));

    site.run(&["forget", "--episode", "3"]);
    assert_eq!(found(&site, &["--agent", "default"]).len(), 100);
    site.import(&[chat(200), chat(201)]);
    site.run_jobs(&["curate"]);
    eventually("a new count", || (get("status")["episodes"] == 102).then_some(()));
    assert_eq!(sidecar.admin("/api/v1/search/episodes?after=nonsense").status(), 400);
}
