//! No task pays for a mistake, a mask or a harmful call.

use serde_json::{Value, json};

use crate::support::{Site, front_desk, hotel};

const TRAIN_ALL: &str = "split.held_out = 0.000001";

fn refused(site: &Site) -> Vec<Value> {
    let lines = site.run(&["tasks", "--refused", "--json"]);
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["fault"].take()).collect()
}

#[test]
fn thanks_for_what_like_requests_had_corrected_give_no_task_until_the_vote_turns() {
    let too_bright = |mut episode: Value| {
        episode["messages"][0]["content"] = format!("It is far too bright in room {}", episode["id"]).into();
        episode
    };
    let thanked = |room| too_bright(hotel::episode("dim", room, "lock", Some("Thanks")));
    let site = Site::new(TRAIN_ALL);
    site.import(&[thanked(1000), too_bright(hotel::corrected_episode("dim", 1001))]);
    site.run_jobs(&["mine", "synthesize"]);
    assert_eq!(
        (refused(&site), site.rows("tasks")[0]["slice"].take()),
        (vec![json!("outvoted")], json!("dim"))
    );
    site.import(&[thanked(1002)]);
    site.run_jobs(&["mine", "synthesize"]);
    assert_eq!((refused(&site).len(), site.rows("tasks").len()), (0, 3));
}

#[test]
fn a_reference_with_a_masked_value_gives_no_task() {
    let (site, mut episode) = (Site::new(TRAIN_ALL), hotel::episode("lock", 1, "lock", Some("Thanks")));
    episode["messages"][0]["content"] = "lock room 1 with fig3grove".into();
    episode["messages"][1] = front_desk::call("lock", json!({"room": 1, "password": "fig3grove"}));
    site.import(&[episode]);
    site.run_jobs(&["mine", "synthesize"]);
    assert_eq!((refused(&site), site.rows("tasks").len()), (vec![json!("answer-is-masked")], 0));
}

#[test]
fn an_extra_call_is_free_only_once_its_tool_is_known_to_read() {
    let with_a_rate = |guest| {
        let mut episode = front_desk::episode(guest);
        let tools = episode["tools"].as_array_mut().unwrap();
        tools.push(json!({"type": "function", "function": {"name": "get_rate"}}));
        tools.push(json!({"type": "function", "function": {"name": "weather"}, "annotations": {"readOnlyHint": true}}));
        episode
    };
    let sandbox =
        crate::support::serve(axum::Router::new().fallback(async || r#"{"results": [{"content": "ok"}]}"#));
    let config = format!("{TRAIN_ALL}\nsandboxes.own.url = '{sandbox}'\n");
    let site = front_desk::site_of(&[with_a_rate(100)], &config);
    let task = site.rows("tasks").remove(0);
    let rewards = |round: u32| {
        let sidecar = site.serve("http://127.0.0.1:0");
        ["find_guest", "weather", "get_rate"].map(|tool| {
            let rollout = format!("{round}.{tool}");
            let change = task["reference"].as_array().unwrap().iter().rfind(|it| it["role"] == "assistant");
            let done = json!({"role": "assistant", "content": "Done."});
            sidecar.post("env/reset", &json!({"rollout": rollout, "task": task["id"]}));
            for (turn, message) in
                [&front_desk::call(tool, json!({})), change.unwrap(), &done, &done].into_iter().enumerate()
            {
                sidecar.post("env/step", &json!({"rollout": rollout, "turn": turn, "message": message}));
            }
            sidecar.post("env/score", &json!({"rollout": rollout})).json::<Value>().unwrap()["reward"].take()
        })
    };
    assert_eq!(rewards(0), [1.0, 1.0, 0.0]);
    site.write("outrigger.toml", &format!("{config}tools.read_only = ['get_rate']"));
    assert_eq!(rewards(1), [1.0, 1.0, 1.0]);
}
