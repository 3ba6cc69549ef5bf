//! `run simulate` and `outrigger worlds`.

use serde_json::{Value, json};

use crate::support::{Site, assert_says, disk, hotel};

/// The room is dimmed, which the arguments explain. Another is warmed, with a reading that nothing explains.
fn stay(room: u64) -> Value {
    let mut episode = hotel::episode("dim", room, "dim", None);
    let messages = episode["messages"].as_array_mut().unwrap();
    messages[2]["content"] = format!("Room {room} is dim.").into();
    let reading = json!({"role": "tool", "tool_call_id": "1", "content": marker(room)});
    messages.extend([hotel::action("warm", room + 1000), reading]);
    episode
}

fn marker(room: u64) -> String {
    format!("reading-{:x}-end", room * 7919)
}

fn mined(episodes: &[Value]) -> Site {
    let site = Site::new("");
    site.import(episodes);
    site.run_jobs(&["mine"]);
    site
}

fn stays() -> Site {
    mined(&(100..160).map(stay).collect::<Vec<_>>())
}

fn rooms(site: &Site, split: &str) -> Vec<u64> {
    let episodes = site.rows("episodes").into_iter().filter(|episode| episode["split"] == split);
    episodes.map(|episode| episode["external_id"].as_str().unwrap().parse().unwrap()).collect()
}

/// A world's content is stored as hex.
fn is_in_a_world(site: &Site, room: u64) -> bool {
    !disk::holding(site.path("outrigger-data"), &hex::encode(marker(room))).is_empty()
}

fn counts(fidelity: &Value) -> [u64; 3] {
    ["calls", "answered", "matched"].map(|count| fidelity[count].as_u64().unwrap())
}

#[test]
fn a_world_is_measured_on_held_out_calls_and_holds_none_of_them() {
    let site = stays();
    site.run_jobs(&["simulate"]);
    let (training, held_out) = (rooms(&site, "train"), rooms(&site, "held-out"));
    let (world, count) = (site.rows("worlds").remove(0), held_out.len() as u64);
    assert!(count > 5);
    assert_eq!(counts(&world["tools"]["dim"]), [count; 3]);
    assert_eq!(counts(&world["tools"]["warm"]), [count, 0, 0]);
    assert_eq!(counts(&world["fidelity"]), [2 * count, count, count]);
    assert_eq!(world["fitted_on"].as_array().unwrap().len(), training.len());
    assert!(is_in_a_world(&site, training[0]));
    assert!(!held_out.iter().any(|room| is_in_a_world(&site, *room)));
    let table = site.run(&["worlds"]);
    assert_eq!(
        table.lines().skip(1).map(|row| row.rsplit(' ').next().unwrap()).collect::<Vec<_>>(),
        ["dim", "warm", "(all)"]
    );
}

#[test]
fn held_out_calls_that_a_world_gets_wrong_lower_its_fidelity_and_teach_it_nothing() {
    let usual = stays();
    let held_out = rooms(&usual, "held-out");
    let changed = |room| {
        let mut episode = stay(room);
        if held_out.contains(&room) {
            episode["messages"][2]["content"] = "The lamp is out.".into();
        }
        episode
    };
    let changed = mined(&(100..160).map(changed).collect::<Vec<_>>());
    let [usual, changed] = [usual, changed].map(|site| {
        site.run_jobs(&["simulate"]);
        site.rows("worlds").remove(0)
    });
    let count = held_out.len() as u64;
    assert_eq!(counts(&changed["tools"]["dim"]), [count, count, 0]);
    assert_eq!(changed["id"], usual["id"]);
}

#[test]
fn a_world_is_fitted_again_only_on_new_traffic_and_then_replaces_the_old_one() {
    let site = stays();
    site.run_jobs(&["simulate"]);
    let before = site.rows("worlds");
    assert_says(site.run(&["run", "simulate"]), "is up to date");
    assert_eq!(site.rows("worlds"), before);

    site.import(&(200..220).map(stay).collect::<Vec<_>>());
    site.run_jobs(&["mine", "simulate"]);
    let after = site.rows("worlds");
    assert!(after.len() == 1 && after[0]["id"] != before[0]["id"], "{after:?}");
}

#[test]
fn a_run_that_fits_a_world_replays() {
    let site = stays();
    let run = site.run_id("simulate");
    let replayed: Value = serde_json::from_str(&site.run(&["replay", &run, "--json"])).unwrap();
    assert!(replayed["calls"].as_u64().unwrap() > 10 && replayed["different"] == 0, "{replayed}");
}

#[test]
fn a_forgotten_user_leaves_the_world_and_no_restore_brings_them_back() {
    let site = stays();
    site.run_jobs(&["simulate"]);
    site.run(&["backup", "before.tar"]);
    let training = rooms(&site, "train");
    assert!(is_in_a_world(&site, training[0]));

    site.run(&["forget", "--user", &format!("guest {}", training[0])]);
    assert!(!is_in_a_world(&site, training[0]) && site.rows("worlds").is_empty());
    site.run(&["restore", "before.tar"]);
    assert!(!is_in_a_world(&site, training[0]) && site.rows("worlds").is_empty());
    site.run_jobs(&["simulate"]);
    assert!(!is_in_a_world(&site, training[0]) && is_in_a_world(&site, training[1]));
}

#[test]
fn a_run_with_nothing_to_learn_from_says_why() {
    let site = Site::new("");
    let messages = json!([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello"}]);
    site.import(&[json!({"messages": messages})]);
    assert_says(site.run(&["run", "simulate"]), "no episode is mined yet");
    site.run_jobs(&["mine"]);
    assert_says(site.run(&["run", "simulate"]), "no training episode has a tool's result");
}
