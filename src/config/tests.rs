use std::time::Duration;

use super::Config;

fn load(text: &str) -> Result<Config, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Config::load(Some(file.path())).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let config = load("\u{feff}[episodes]\r\n\r\nquiet = \"90s\"\r\n").unwrap();
    assert_eq!(config.episodes.quiet, Duration::from_secs(90));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_a_fix() {
    for (text, fix) in [
        ("[gate]\npromot = true", "did you mean `promote`?"),
        ("[gate]\nAlpha = 0.1", "did you mean `alpha`?"),
        ("\n[shedule]", "did you mean `schedule`?"),
        ("[schedule]\nsynthesise = '@daily'", "did you mean `synthesize`?"),
        ("\ntime_zone = 'Oslo'", "Europe/Oslo"),
        ("[split]\nheld_out = 50", "above 0 and below 1"),
        ("[schedule]\ntrain = \"* * * * *\"", "`curate`"),
        ("[schedule]\nmine = \"* * *\"", "five fields"),
        ("\nupstream = \"localhost:8000\"", "http://"),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.contains("line 2") && error.contains(fix), "{error}");
    }
}

#[test]
fn tables_that_could_not_work_are_refused() {
    let model = "[models.a]\nurl = 'http://a'\nmodel = 'a'\nroles = []";
    for (text, fix) in [
        ("[plugin.a]\npath = 'a.wasm'", "both path and sha256"),
        ("[plugin.A]", "lower-case"),
        ("[plugin.a]\ngrants = ['files']", "`episodes`"),
        (&format!("llm.daily_cost = 1\n{model}"), "models.a has no price"),
        ("train.weights.'a:4b' = ''", "a Hugging Face name or a folder"),
        ("llm.daily_cost = -1", "0 or more"),
        ("rollouts.daily_cost = 1", "rollouts.input_price"),
        ("[sandboxes.a]\nurl = 'http://a'\nagent = 'typo'", "[agents.typo]"),
        ("sandboxes.a.url = 'http://a'\nsandboxes.b.url = 'http://b'", "keep one"),
        ("programs.a.command = []", "name the program"),
        ("gate.gates = ['sanity']", "needs \"improvement\""),
        ("gate.gates = ['improvement', 'approval']", "gate.approvers"),
        ("gate.gates = ['improvement']\ngate.protected.a.margin = 0.1", "needs \"harm\""),
        ("gate.protected.a = { margin = 0.1, agent = 'typo' }", "[agents.typo]"),
        ("gate.behaviour.max_length = 0.5", "1 or more"),
        ("tokens.a.roles = ['read']", "either `file` or `env`"),
        ("tokens.a = { roles = [], env = 'A' }", "has no role"),
        ("fleet = { role = 'sidecar', bucket = 'traffic' }", "s3://NAME/PREFIX"),
        ("fleet = { role = 'sidecar', bucket = 's3://a', ship_every = '5m' }", "below fleet.max_delay"),
        ("fleet = { role = 'sidecar', bucket = 's3://a' }\nprivacy.pseudonyms = true", "pseudonym_key_env"),
        ("adapters.couriers = true", "needs [fleet]"),
        ("adapters.replica_service = 'https://a'", "adapters.replicas"),
        ("tools = { read_only = ['a'], changing = ['a'] }", "keep it in one"),
        ("[rules.a]", "a text or a check"),
        ("[rules.a]\ntext = 'a'\nagents = ['typo']", "[agents.typo]"),
        ("[rules.a]\nnever_calls = { tool = 'a', when = '(' }", "bad pattern"),
        ("[rules.a]\nnever_calls = { tool = 'a', when = '\\p{Cyrillic}' }", "bad pattern"),
        ("[rules.a]\nnever_calls = { tool = 'a', when = 'ключ\\w*' }", "only ASCII letters"),
        ("[rules.a]\nnever_calls = { tool = 'a' }\ncustom = 'b'", "a rule of each"),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn the_documented_config_holds_the_defaults() {
    let page = include_str!("../../docs/configuration.md");
    let documented = load(page.split("```toml").nth(1).unwrap().split("```").next().unwrap()).unwrap();
    assert_eq!(format!("{:?}", Config { path: None, ..documented }), format!("{:?}", Config::default()));
}
