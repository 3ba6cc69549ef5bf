//! Rules about the source itself.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// A module may name only those above it.
const LAYERS: [&str; 31] = [
    "model",
    "wire",
    "stats",
    "gate",
    "gguf",
    "embedded",
    "sync",
    "recent",
    "process",
    "config",
    "telemetry",
    "store",
    "llm",
    "plugin",
    "proxy",
    "record",
    "repository",
    "mine",
    "world",
    "rollout",
    "rubric",
    "task",
    "train",
    "release",
    "privacy",
    "schedule",
    "status",
    "fleet",
    "api",
    "app",
    "cli",
];

/// Each stage of the loop, and the other stages whose exports it may use.
const STAGES: [(&str, &[&str]); 8] = [
    ("mine", &[]),
    ("world", &[]),
    ("rollout", &["world"]),
    ("rubric", &["rollout"]),
    ("task", &["mine", "rollout", "rubric"]),
    ("train", &["rollout", "task"]),
    ("release", &["mine", "rollout", "rubric", "task", "train"]),
    ("privacy", &["release"]),
];

/// The files under a folder of the repository, each with its text.
fn files(folder: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let found = crate::support::disk::files(folder);
    assert!(!found.is_empty());
    found.into_iter().map(|(path, bytes)| (path, String::from_utf8_lossy(&bytes).into())).collect()
}

fn files_of(module: &str) -> Vec<(PathBuf, String)> {
    let is_its =
        |(path, _): &(PathBuf, String)| Path::new(path.iter().nth(1).unwrap()).file_stem().unwrap() == module;
    let found: Vec<_> = files("src").into_iter().filter(is_its).collect();
    assert!(!found.is_empty(), "there is no module {module}");
    found
}

/// The top-level modules that a file names, through `crate::` or through enough `super::`.
fn modules_named(path: &Path, source: &str) -> Vec<String> {
    let depth = path.components().count() - if path.ends_with("mod.rs") { 2 } else { 1 };
    let source = source.replace(&"super::".repeat(depth), "crate::");
    let first_word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let heads = |rest: &str| -> Vec<String> {
        match rest.strip_prefix('{') {
            Some(group) => group.split(';').next().unwrap().split(',').map(first_word).collect(),
            None => vec![first_word(rest)],
        }
    };
    source.split("crate::").skip(1).flat_map(heads).filter(|name| LAYERS.contains(&name.as_str())).collect()
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let source = "use crate::{\n api::Page, cli};\nuse super::super::app; use super::world; fn f() { crate::status::status() }";
    assert_eq!(modules_named(Path::new("src/wire/sse.rs"), source), ["api", "cli", "app", "status"]);
    assert_eq!(modules_named(Path::new("src/wire/mod.rs"), "use super::store;"), ["store"]);
}

#[test]
fn imports_point_up_the_list() {
    let mut present: Vec<_> = fs::read_dir("src").unwrap().map(|entry| entry.unwrap().file_name()).collect();
    present.retain(|name| !LAYERS.iter().any(|layer| Path::new(name).file_stem().unwrap() == *layer));
    present.sort();
    assert_eq!(present, ["lib.rs", "main.rs"], "give each new module its place in LAYERS");
    for (rank, layer) in LAYERS.iter().enumerate() {
        for (path, source) in files_of(layer) {
            for module in modules_named(&path, &source) {
                assert!(
                    LAYERS[..=rank].contains(&module.as_str()),
                    "{} names {module}, which is below it",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn a_stage_uses_only_the_stages_that_it_is_given() {
    for (stage, allowed) in STAGES {
        for (path, source) in files_of(stage) {
            let mut others = modules_named(&path, &source);
            others.retain(|name| name != stage && STAGES.iter().any(|(other, _)| other == name));
            others.retain(|name| !allowed.contains(&name.as_str()));
            assert!(others.is_empty(), "{} names {others:?}", path.display());
        }
    }
}

/// With every file private to its folder, the compiler lets one module reach only what another exports.
#[test]
fn no_module_opens_its_insides() {
    let opening = regex::Regex::new(r"(?m)^pub(\(crate\))? mod \w+;").unwrap();
    for (path, source) in files("src") {
        assert!(
            !opening.is_match(&source),
            "{} has a public module; export its names instead",
            path.display()
        );
    }
}

#[test]
fn some_names_stay_in_their_place() {
    let pure = ["model", "wire", "stats", "gate", "gguf"];
    for (path, source) in files("src") {
        let layer = path.iter().nth(1).unwrap().to_str().unwrap();
        for (name, is_allowed) in [
            ("sled::", layer == "store"),
            ("wasmtime::", layer == "plugin"),
            ("object_store::", layer == "fleet"),
            ("std::fs", !pure.contains(&layer)),
            ("std::net", !pure.contains(&layer)),
            ("tokio::", !pure.contains(&layer)),
            ("clap::", !pure.contains(&layer)),
            ("crate::store", layer != "proxy"),
            ("crate::plugin", layer != "proxy"),
        ] {
            assert!(is_allowed || !source.contains(name), "{} names {name}", path.display());
        }
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// Lower case with no punctuation, as a list of cues would hold it.
fn words(text: &str) -> String {
    let text = text.to_lowercase().replace('\'', "");
    let words =
        text.split(|c: char| !c.is_alphanumeric() && c != '|' && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn outrigger_knows_nothing_of_the_example() {
    let read = |name| fs::read_to_string(format!("examples/support-desk/support_desk/{name}")).unwrap();
    let (wordings, tools) = (serde_json::from_str(&read("wordings.json")).unwrap(), read("tools.py"));
    // Single words, such as "wrong", are plain English that any miner needs.
    let phrases = strings(&wordings).into_iter().flat_map(|phrase| phrase.split(['{', '}'])).map(words);
    let phrases: Vec<_> = phrases.filter(|phrase| phrase.split(' ').count() >= 3).collect();
    let tools: Vec<_> =
        tools.lines().filter_map(|line| line.trim().strip_suffix(": Tool(")).map(words).collect();
    assert!(phrases.len() > 100 && tools.len() >= 4, "the example's files have changed shape");
    let topics = ["refund", "invoice"].map(String::from);
    for (path, source) in [files("src"), files("plugins")].concat() {
        let source = words(&source);
        for known in phrases.iter().chain(&tools).chain(&topics) {
            assert!(!source.contains(known), "{} holds {known:?}", path.display());
        }
    }
}
