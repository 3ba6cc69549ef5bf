//! Lists the files that travel inside the binary: the review pages, the Python of `learn` and `demo`, and
//! what `outrigger plugin new` and `export --as verifiers` write. It leaves out whatever tools left among
//! them.

use std::path::Path;
use std::{env, fs, io};

const PYTHON: [&str; 4] = [
    "trainer/requirements.txt",
    "trainer/outrigger_trainer",
    "examples/support-desk/requirements.txt",
    "examples/support-desk/support_desk",
];
const PYTHON_EXTENSIONS: [&str; 6] = ["py", "txt", "toml", "json", "sql", "jinja"];

const TEMPLATES: [&str; 3] = ["templates", "wit", "rustfmt.toml"];
const TEMPLATE_EXTENSIONS: [&str; 9] = ["c", "in", "js", "json", "mjs", "py", "rs", "toml", "wit"];

const TASKSET: [&str; 3] = ["taskset/pyproject.toml", "taskset/rl.toml.in", "taskset/outrigger_tasks"];

fn main() -> io::Result<()> {
    embed("page_sources.rs", &["pages"], &["css", "html", "js", "svg"])?;
    embed("taskset_sources.rs", &TASKSET, &["in", "py", "toml"])?;
    embed("python_sources.rs", &PYTHON, &PYTHON_EXTENSIONS)?;
    embed("template_sources.rs", &TEMPLATES, &TEMPLATE_EXTENSIONS)
}

/// Writes a slice of pairs: a path in the repository, and its content.
fn embed(name: &str, paths: &[&str], extensions: &[&str]) -> io::Result<()> {
    let mut entries = Vec::new();
    for path in paths {
        println!("cargo::rerun-if-changed={path}");
        list(Path::new(path), extensions, &mut entries)?;
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join(name), format!("&[{}]", entries.concat()))
}

fn list(path: &Path, extensions: &[&str], entries: &mut Vec<String>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| list(&entry?.path(), extensions, entries));
    }
    if path.extension().is_some_and(|extension| extensions.iter().any(|kept| extension == *kept)) {
        entries.push(format!(
            r#"({path:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#
        ));
    }
    Ok(())
}
