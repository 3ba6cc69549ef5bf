//! Adding, pinning, trying and removing plugins.

use serde_json::{Value, json};

use crate::support::{Site, assert_says, hotel, unruly};

fn listed(site: &Site, name: &str) -> Option<Value> {
    let lines = site.run(&["plugin", "list", "--json"]);
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).find(|it| it["name"] == name)
}

fn hash(site: &Site, file: &str) -> String {
    let inspection: Value = serde_json::from_str(&site.run(&["plugin", "inspect", file, "--json"])).unwrap();
    inspection["sha256"].as_str().unwrap().into()
}

#[test]
fn a_running_sidecar_takes_up_a_plugin_and_its_settings_and_lets_it_go() {
    let site = Site::new("");
    let _sidecar = site.serve("http://127.0.0.1:0");
    assert!(unruly::obey(&site, "behave").is_empty());
    assert_says(
        site.run(&["plugin", "add", unruly::PATH]),
        "added unruly, which exports mine, fit, simulate",
    );
    assert_eq!(listed(&site, "unruly").unwrap()["hash"], hash(&site, unruly::PATH));
    assert_eq!(unruly::obey(&site, "behave"), [""]);

    site.write("outrigger.toml", "[plugin.unruly]\ngrants = ['settings']\nsettings.suffix = '!'");
    assert_eq!(unruly::obey(&site, "behave"), ["!"]);
    site.write("outrigger.toml", "[plugin.unruly]\ngrants = ['everything']");
    assert_eq!(unruly::obey(&site, "behave"), ["!"]);
    assert_says(site.run(&["status"]), "config was not reloaded");

    site.run(&["plugin", "remove", "unruly"]);
    assert!(unruly::obey(&site, "behave").is_empty() && listed(&site, "unruly").is_none());
    assert_says(site.fail(&["plugin", "remove", "signals"]), "set plugin.signals.enabled = false");
}

#[test]
fn a_file_in_the_config_runs_only_while_it_has_the_pinned_hash() {
    let site = Site::new("");
    std::fs::copy(unruly::PATH, site.path("mine.wasm")).unwrap();
    let pinned = hash(&site, "mine.wasm");
    site.write("outrigger.toml", &format!("[plugin.unruly]\npath = 'mine.wasm'\nsha256 = '{pinned}'"));
    assert_eq!(unruly::obey(&site, "first"), [""]);

    let another = concat!(env!("CARGO_MANIFEST_DIR"), "/plugins/built/rules.wasm");
    std::fs::copy(another, site.path("mine.wasm")).unwrap();
    assert!(unruly::obey(&site, "second").is_empty());
    assert_says(site.run(&["status"]), &format!("its SHA-256 is {}", hash(&site, "mine.wasm")));
    assert_eq!(unruly::quotes(&site, "first"), [""], "what it found stays");

    site.write("outrigger.toml", "plugin.unruly.path = 'mine.wasm'");
    assert_says(site.fail(&["status"]), "needs both path and sha256");
}

#[test]
fn a_file_that_is_no_plugin_is_refused() {
    let site = Site::new("");
    for (content, fault) in
        [("notes", "not a WebAssembly component"), ("\0asm\x0d\0\x01\0", "exports no interface")]
    {
        site.write("notes.wasm", content);
        assert_says(site.fail(&["plugin", "add", "notes.wasm"]), fault);
    }
    assert!(listed(&site, "notes").is_none());
}

#[test]
fn a_test_on_stored_episodes_prints_findings_and_saves_nothing() {
    let site = Site::new("");
    unruly::give(&site, &["files"]);
    let before = site.rows("episodes");
    let printed = site.run(&["plugin", "test", unruly::PATH, "--stored"]);
    assert_says(&printed, r#"turn 1  seen  +1  "0 folders""#);
    assert!(
        site.rows("episodes") == before && site.rows("runs").is_empty() && listed(&site, "unruly").is_none()
    );
}

#[test]
fn any_export_can_be_tried_on_a_case() {
    let site = Site::new("");
    std::fs::create_dir(site.path("cases")).unwrap();
    let reply = r#"{role: assistant, text: "Bye", tool-calls: [], is-error: false, is-cut: false, is-refusal: false}"#;
    let messages = [("user", "files"), ("assistant", "Done.")]
        .map(|(role, text)| json!({"role": role, "content": text}));
    let miner = json!({"messages": messages, "expect": [{"turn": 1, "quote": "0 folders"}]});
    site.write("cases/mine.JSON", &format!("\u{feff}{miner}\r\n"));
    site.write("cases/fit.wave", "\u{feff}fit([], [])\r\n\r\n->\r\nok([])\r\n");
    let scene = r#"{tools: [], planted: [], earlier: [], opening: 0, state: "idle"}"#;
    let done = r#"ok(done({messages: [], state: "idle"}))"#;
    site.write("cases/simulate.wave", &format!("simulate([1], {scene}, {reply})\n->\n{done}"));
    let test = ["plugin", "test", unruly::PATH, "--cases", "cases"];
    assert_says(site.run(&test), "3 of 3 cases passed");

    site.write("cases/fit.wave", "fit([], [])\n->\nok([1])");
    let output = site.command(&test).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(String::from_utf8(output.stdout).unwrap(), "it gave ok([])");
    assert!(!site.path("outrigger-data").exists());
}

#[test]
fn a_built_in_plugin_can_be_switched_off() {
    let site = Site::new("plugin.signals.enabled = false\nplugin.hindsight.enabled = false");
    site.import(&[hotel::corrected_episode("dim", 1)]);
    site.run_jobs(&["mine"]);
    assert_eq!(site.episode("1")["findings"], json!([]));
    assert_says(site.fail(&["run", "draft"]), "no plugin exports `group`");
}
