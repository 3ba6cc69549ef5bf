//! The sandbox, with a real component that misbehaves on request.

use serde_json::json;

use crate::support::Site;

const UNRULY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/plugins/built/unruly.wasm");

#[test]
fn a_misbehaving_plugin_is_stopped_and_the_job_goes_on() {
    let cases = [
        ("loop", "ran past its 2s; raise plugins.time_limit"),
        ("allocate", "asked for over 8 MiB; raise plugins.memory_limit_mib"),
        ("panic", "crashed: "),
        ("refuse", "gave an error: not today"),
        ("blame nobody", "turn 4294967295 is not one of the episode's replies"),
        ("weigh nothing", "a finding's weight is NaN"),
    ];
    let site =
        Site::new(&format!("[plugins]\npaths = ['{UNRULY}']\ntime_limit = '2s'\nmemory_limit_mib = 8"));
    let episode = |order| {
        let messages = [("user", order), ("assistant", "Done."), ("user", "That is wrong")];
        json!({"id": order, "messages": messages.map(|(role, content)| json!({"role": role, "content": content}))})
    };
    site.import(&cases.iter().map(|(order, _)| *order).chain(["behave"]).map(episode).collect::<Vec<_>>());
    assert!(site.run(&["run", "mine"]).contains("6 plugin calls failed"));

    let episodes = site.rows("episodes");
    let mined = |order| episodes.iter().find(|episode| episode["external_id"] == order).unwrap();
    let finders = |order| {
        mined(order)["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| &finding["plugin"]["name"])
            .collect::<Vec<_>>()
    };
    for (order, fault) in cases {
        let error = mined(order)["plugin_errors"][0].as_str().unwrap();
        assert!(error.starts_with("plugin unruly") && error.contains(fault), "{order}: {error}");
        assert_eq!(finders(order), ["signals"]);
    }
    assert_eq!(finders("behave"), ["signals", "unruly"]);
}

#[test]
fn a_file_that_is_no_plugin_is_named() {
    let site = Site::new("plugins.paths = ['notes.wasm']");
    site.import(&[]);
    for content in ["notes", "\0asm\x0d\0\x01\0"] {
        site.write("notes.wasm", content);
        assert!(site.fail(&["run", "mine"]).contains("cannot load the plugin notes.wasm"));
    }
}
