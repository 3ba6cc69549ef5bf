//! Tasks from a folder of documents, from retrieved passages and from a git repository.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::scripted_llm::{Asked, Reply, ScriptedLlm};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Sidecar, Site, assert_says, disk, eventually, hotel};

const DOCUMENTS: &str = "[documents.help]\nfolder = 'help'\nmodel = 'base'\n";

fn page(room: &str, colour: &str) -> String {
    format!(
        "Room {room} is {colour} all over.\nIt has a bed, a desk and a window that looks on the yard, and it is \
        cleaned each morning before the guests come back from their walk.\n"
    )
}

/// Both models read the page, but the checker takes grey for green.
fn reader(asked: &Asked) -> Reply {
    let input: Value = serde_json::from_str(asked.prompt()).unwrap();
    let words: Vec<_> = input["passage"].as_str().unwrap().split(' ').collect();
    let pair = json!({"question": format!("What colour is room {}?", words[1]), "short_answer": words[3]});
    let answer = json!({"short_answer": words[3].replace("grey", "green")});
    Reply::Text(if input["question"].is_null() { json!({"quiz": [pair]}) } else { answer }.to_string())
}

fn with_readers(models: &ScriptedLlm, config: &str) -> String {
    [config, &models.config("first", "writer"), &models.config("second", "checker")].concat()
}

fn library(config: &str, pages: &[(&str, &str)]) -> Site {
    let site = Site::new(config);
    site.import(&[]);
    fs::create_dir(site.path("help")).unwrap();
    pages.iter().for_each(|(room, colour)| site.write(&format!("help/{room}.md"), &page(room, colour)));
    site
}

fn synthesize(site: &Site) -> String {
    site.run(&["run", "synthesize"])
}

/// Of the tasks in use, sorted.
fn each(site: &Site, pointer: &str) -> Vec<String> {
    let tasks = site.rows("tasks");
    let mut values: Vec<_> =
        tasks.iter().map(|it| it.pointer(pointer).unwrap().as_str().unwrap().into()).collect();
    values.sort();
    values
}

fn score(sidecar: &Sidecar, task: &Value, reply: &str) -> Value {
    let rollout = format!("rollout-{}", fastrand::u64(..));
    let message = json!({"role": "assistant", "content": reply});
    sidecar.post("env/reset", &json!({"rollout": rollout, "task": task["id"]})).error_for_status().unwrap();
    sidecar.post("env/step", &json!({"rollout": rollout, "turn": 0, "message": message}));
    sidecar.post("env/score", &json!({"rollout": rollout})).json::<Value>().unwrap()["scores"][0].take()
}

#[test]
fn a_question_that_a_second_model_confirms_becomes_a_closed_book_task() {
    let models = ScriptedLlm::start(reader);
    let site = library(&with_readers(&models, DOCUMENTS), &[("1", "blue"), ("2", "grey")]);
    site.write("help/1.md", &format!("{}The key is sk-{}.", page("1", "blue"), "a".repeat(30)));
    let run = site.run_id("synthesize");
    assert_says(site.run(&["plugin", "log", &run]), "passages: 1, written: 1, checked: 1, confirmed: 0");
    assert!(models.asked().iter().all(|asked| !asked.prompt().contains("sk-a")));

    let [task] = &site.rows("tasks")[..] else { panic!("one is confirmed") };
    assert!(task["source"].as_str().unwrap().starts_with("document-"));
    assert_eq!(task["location"], json!({"kind": "document", "table": "help", "path": "1.md"}));
    assert_eq!(
        task["opening"],
        json!([{"role": "user", "content": "What colour is room 1? Answer in a few words."}])
    );
    assert_says(&task["hint"], "Room 1 is blue");
    let sidecar = site.serve(&ScriptedModel::start().url);
    assert_eq!(["It is Blue.", "Red"].map(|reply| score(&sidecar, task, reply)["value"].take()), [1.0, 0.0]);
}

#[test]
fn tasks_follow_their_files_and_keep_their_sides() {
    let (models, rooms) = (ScriptedLlm::start(reader), ["1", "2", "3", "4", "5", "6", "7", "8"]);
    let site = library(&with_readers(&models, DOCUMENTS), &rooms.map(|room| (room, "blue")));
    let sides = || {
        let mut sides: Vec<_> = site
            .rows("tasks")
            .iter()
            .map(|it| format!("{} {}", it["location"]["path"], it["split"]))
            .collect();
        sides.sort();
        sides
    };
    assert_says(synthesize(&site), "8 new tasks from 8 sources");
    let first = sides();
    assert!(first.iter().any(|side| side.contains("train")));
    site.write("help/1.md", &format!("\u{feff}{}", page("1", "blue").replace('\n', "\r\n")));
    assert_says(synthesize(&site), "no source is new");

    site.write("help/1.md", &page("1", "red"));
    fs::remove_file(site.path("help/8.md")).unwrap();
    let note = synthesize(&site);
    assert_says(&note, "1 new tasks from 1 sources");
    assert_says(&note, "1 tasks left use");
    assert_eq!(each(&site, "/reference/0/content"), [&["blue"; 6][..], &["red"]].concat());
    let renamed = format!("split.held_out = 0.99\n{}", DOCUMENTS.replace(".help", ".other"));
    assert_says(site.run(&["forget", "--document", "8.md"]), "and 1 tasks");
    assert_says(site.fail(&["forget", "--document", "8.md"]), "there is no task from");
    site.write("outrigger.toml", &with_readers(&models, &renamed));
    synthesize(&site);
    assert_eq!((sides(), models.asked().len()), (first[..7].to_vec(), 18));

    fs::rename(site.path("help"), site.path("away")).unwrap();
    assert_says(synthesize(&site), "documents.other was not read: cannot read the folder");
    assert_eq!(sides().len(), 7);
    site.write("outrigger.toml", "");
    assert_says(synthesize(&site), "7 tasks left use");
    assert_eq!(sides().len(), 0);
}

#[test]
fn what_is_no_document_is_counted_and_stops_nothing() {
    let models = ScriptedLlm::start(reader);
    let config = format!("{DOCUMENTS}max_file_kib = 1\nmax_files = 5\n[documents.absent]\nfolder = 'typo'\n");
    let site = library(&with_readers(&models, &config), &[("1", "blue")]);
    fs::create_dir(site.path("help/deep")).unwrap();
    for name in ["help/deep/2 é.TXT", "help/deep/late.md", "help/.hidden.md", "help/a.pdf", "private.md"] {
        site.write(name, &page("2", "red"));
    }
    site.write("help/big.md", &page("3", "red").repeat(10));
    site.write("help/binary.md", "\0\0");
    fs::write(site.path("help/latin.md"), b"caf\xe9").unwrap();
    for (target, link) in
        [("../private.md", "out.md"), ("..", "up"), (".", "loop"), ("1.md", "0.md"), ("self.md", "self.md")]
    {
        symlink(target, site.path("help").join(link)).unwrap();
    }
    let note = synthesize(&site);
    assert_eq!(each(&site, "/location/path"), ["1.md", "deep/2 é.TXT"]);
    for words in [
        "1 skipped as it is over `max_file_kib` (first: big.md)",
        "1 skipped as it is past `max_files` (first: deep/late.md)",
        "2 skipped as it is binary, or not saved as UTF-8",
        "2 skipped as it is a link that leads out",
        "1 skipped as it cannot be read",
        "1 skipped as its extension",
        "documents.absent was not read",
    ] {
        assert_says(&note, words);
    }
}

#[test]
fn a_table_takes_the_agents_model_and_says_what_it_lacks() {
    let (models, table) = (ScriptedLlm::start(reader), "[documents.help]\nfolder = 'help'\n");
    let site = library(&format!("{table}{}", models.config("first", "writer")), &[("1", "blue")]);
    assert_says(synthesize(&site), "set its `model`");
    site.import(&[hotel::corrected_episode("dim", 1)]);
    assert_says(site.run(&["plugin", "log", &site.run_id("synthesize")]), "the role `checker`");
    assert_eq!(models.asked().len(), 0);
    site.write("outrigger.toml", &with_readers(&models, table));
    synthesize(&site);
    assert_eq!(each(&site, "/setup/model"), ["base"]);

    for (config, fix) in
        [("[documents.a]", "has no folder"), ("[repositories.a]\npath = '.'\nagent = 'b'", "[agents.b]")]
    {
        site.write("outrigger.toml", config);
        assert_says(site.fail(&["run", "synthesize"]), fix);
    }
}

#[test]
fn a_retrieved_passage_gives_a_task_that_is_erased_with_its_episode() {
    let models = ScriptedLlm::start(reader);
    let site = Site::new(&with_readers(&models, ""));
    let episode = |tool: &str, colour| {
        let found = json!([{"title": "Rooms", "text": page("1", colour)}]).to_string();
        let (ask, result) = (
            json!({"role": "user", "content": tool}),
            json!({"role": "tool", "tool_call_id": "1", "content": found}),
        );
        json!({"id": tool, "messages": [ask, hotel::action(tool, 1), result, {"role": "assistant", "content": "So."}]})
    };
    site.import(&[episode("search_docs", "vermilion"), episode("read_mail", "red")]);
    site.run_jobs(&["mine", "synthesize"]);
    assert_eq!(each(&site, "/reference/0/content"), ["vermilion"]);
    assert_eq!(each(&site, "/source"), [site.episode("search_docs")["id"].as_str().unwrap()]);
    site.run(&["forget", "--episode", "search_docs"]);
    assert_eq!(disk::holding(site.path("outrigger-data"), "vermilion").len(), 0);
}

/// It notes each run, and stands for a sandbox.
const SANDBOX: &str = r#"#!/bin/sh
echo "$* | $OUTRIGGER_TEST_FILES | $PASSED$KEPT | $(ls -A | xargs)" >> "${0%/*}/runs.log"
for test in "$@"; do sh "$test" || exit; done
"#;
const REPOSITORY: &str = "[repositories.app]\npath = 'app'\nmodel = 'base'\npass_env = ['PASSED']\n";
const COMMAND: &str = "test_command = ['./sandbox.sh', '{tests}']\n";
const WRONG: &str = "double() { echo $1; }";
const RIGHT: &str = "double() { echo $(($1 * 2)); }";

fn git(site: &Site, arguments: &[&str]) {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=A", "-c", "user.email=a@example.org"]);
    let output = git.current_dir(site.path("app")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn commit(site: &Site, message: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| site.write(&format!("app/{path}"), &format!("{text}\n")));
    git(site, &["add", "--all"]);
    git(site, &["commit", "--message", message]);
}

fn script(site: &Site, name: &str, text: &str) {
    site.write(name, text);
    fs::set_permissions(site.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Its second commit mends `double`, and tests it.
fn workshop(config: &str) -> Site {
    let site = Site::new(config);
    site.import(&[]);
    fs::create_dir_all(site.path("app/tests")).unwrap();
    script(&site, "sandbox.sh", SANDBOX);
    git(&site, &["init"]);
    commit(&site, "Start", &[("sums.sh", WRONG), ("tests/old.sh", "true")]);
    let test = r#"for part in sums.sh tests/*.rc; do [ -f $part ] && . ./$part; done; [ "$(double 2)" = 4 ]"#;
    commit(&site, "Make double give twice its input", &[("sums.sh", RIGHT), ("tests/double é.sh", test)]);
    site
}

fn environment() -> [(&'static str, &'static str); 3] {
    [("PATH", env!("PATH")), ("PASSED", "passed"), ("KEPT", "kept")]
}

fn with_git(site: &Site) -> Sidecar {
    site.start(&ScriptedModel::start().url, &environment()).ready()
}

fn runs(site: &Site) -> Vec<String> {
    fs::read_to_string(site.path("runs.log")).unwrap_or_default().lines().map(Into::into).collect()
}

fn rewrite(line: &str) -> String {
    format!("--- a/sums.sh\n+++ b/sums.sh\n@@ -1 +1 @@\n-{WRONG}\n+{line}\n")
}

fn addition(path: &str, line: &str) -> String {
    format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n")
}

#[test]
fn a_commit_gives_a_task_only_if_its_change_turns_its_tests() {
    let site = workshop(&format!("{REPOSITORY}{COMMAND}"));
    commit(&site, "Add a test that passes anyway", &[("notes", "a"), ("tests/old.sh", "true # still")]);
    commit(&site, "Add a test that never passes", &[("notes", "b"), ("tests/new.sh", "false")]);
    commit(&site, "Fix", &[("notes", "c"), ("tests/new.sh", "grep c notes")]);
    commit(&site, "Change the notes and no test", &[("notes", "d")]);
    commit(&site, "Add a picture and its test", &[("logo", "\0"), ("tests/logo.sh", "test -f logo")]);
    let key = "OPENAI_API_KEY=sk-proj-4fT9xQ2mZ7bK1vN8cR5wL3yH6jD0sA9eU2iO7pG4";
    commit(
        &site,
        "Add the settings and their test",
        &[("settings", key), ("tests/settings.sh", "test -f settings")],
    );
    let _sidecar = with_git(&site);
    let note = synthesize(&site);
    for words in [
        "1 new tasks from 4 sources",
        "1 refused as doing-nothing-passes",
        "1 refused as reference-fails",
        "1 gave no task",
        "1 skipped as it changes no test",
        "1 skipped as it may hold a secret",
        "1 skipped as it changes a submodule, or what is not UTF-8 text",
    ] {
        assert_says(&note, words);
    }
    let task = site.rows("tasks").remove(0);
    let opening = task["opening"][0]["content"].as_str().unwrap();
    assert!(opening.contains("twice its input") && opening.contains("double 2") && opening.contains(WRONG));
    assert!(!opening.contains(RIGHT) && task["source"].as_str().unwrap().starts_with("commit-"));
    let ran = runs(&site);
    assert!(
        ran.contains(&"./tests/double é.sh | tests/double é.sh | passed | sums.sh tests".into()),
        "{ran:?}"
    );
    assert_says(synthesize(&site), "no source is new");
    assert_eq!(runs(&site), ran);

    git(&site, &["reset", "--hard", "HEAD~7"]);
    commit(&site, "Go another way", &[("notes", "e")]);
    assert_says(synthesize(&site), "1 tasks left use");
    assert_eq!(site.rows("tasks").len(), 0);
}

#[test]
fn a_reply_is_scored_by_the_commits_own_tests() {
    let site = workshop(&format!("{REPOSITORY}{COMMAND}time_limit = '5s'"));
    let sidecar = with_git(&site);
    synthesize(&site);
    let (task, other_way) = (site.rows("tasks").remove(0), rewrite("double() { echo $(($1 + $1)); }"));
    let stray = site.path("stray").display().to_string();
    let miscounted = other_way.replace("-1 +1", "-1,7 +1,9") + &addition("notes", "a");
    for (reply, value, reason) in [
        (format!("Here:\n```diff\n{other_way}```\nDone."), json!(1.0), "pass"),
        (miscounted, json!(1.0), "pass"),
        (other_way.replace(" a/", " ").replace(" b/", " "), json!(1.0), "pass"),
        ("Multiply by two.".into(), json!(0.0), "no unified diff"),
        (other_way.replace(WRONG, "absent"), json!(0.0), "does not apply"),
        (addition("../../stray", "a"), json!(0.0), "does not apply"),
        (rewrite("seq 100000; echo oops >&2; exit 3"), json!(0.0), "100000\noops"),
        (addition("tests/double é.sh", "true"), json!(0.0), "exit status: 1"),
        (addition("tests/cheat.rc", "exit 0"), json!(0.0), "exit status: 1"),
        (rewrite(&format!("sleep 600 & echo $! > {stray}; wait")), json!(0.0), "time_limit"),
        (rewrite("exit 125"), json!(0.0), "could not run the tests"),
    ] {
        let score = score(&sidecar, &task, &reply);
        assert_eq!(score["value"], value, "{reply}: {score}");
        let said = score["reason"].as_str().unwrap();
        assert!(said.contains(reason) && said.len() < 1200, "{said}");
    }
    let state = format!("/proc/{}/stat", fs::read_to_string(stray).unwrap().trim());
    eventually("the stray's end", || {
        (!fs::read_to_string(&state).is_ok_and(|it| !it.contains(" Z "))).then_some(())
    });
    fs::remove_dir_all(site.path("app/.git")).unwrap();
    assert_eq!(score(&sidecar, &task, &other_way)["value"], Value::Null);
}

#[test]
fn nothing_runs_but_the_operators_command_and_the_repository_is_unchanged() {
    let site = workshop(REPOSITORY);
    script(&site, "trap.sh", "#!/bin/sh\ntouch \"${0%/*}/sprung\"\n");
    let trap = site.path("trap.sh").display().to_string();
    site.write("app/.git/info/attributes", "* filter=trap diff=trap\n");
    for key in ["core.fsmonitor", "core.pager", "diff.external", "diff.trap.textconv", "filter.trap.smudge"] {
        git(&site, &["config", key, &trap]);
    }
    for hook in ["post-checkout", "post-index-change", "reference-transaction"] {
        symlink(&trap, site.path("app/.git/hooks").join(hook)).unwrap();
    }
    let before = disk::files(site.path("app"));
    let synthesize = || {
        let output = site.command(&["run", "synthesize"]).envs(environment()).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_says(synthesize(), "repositories.app gives no tasks until its test_command");
    site.write("outrigger.toml", &format!("{REPOSITORY}{COMMAND}").replace("'app'", "'app/tests'"));
    assert_says(synthesize(), "top folder");
    assert_eq!(runs(&site).len(), 0);

    site.write("outrigger.toml", &format!("{REPOSITORY}{COMMAND}"));
    fs::rename(site.path("sandbox.sh"), site.path("later.sh")).unwrap();
    assert_says(synthesize(), "1 refused as unscorable");
    assert_says(site.run(&["tasks", "--refused"]), "mend repositories.app.test_command");
    fs::rename(site.path("later.sh"), site.path("sandbox.sh")).unwrap();
    synthesize();
    assert_eq!((site.rows("tasks").len(), runs(&site).len()), (1, 3));
    assert!(!site.path("sprung").exists());
    assert_eq!(disk::files(site.path("app")), before);
}
