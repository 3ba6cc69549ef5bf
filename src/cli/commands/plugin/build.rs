//! `plugin build`: each language's way from source to a component.

mod rust;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use self::tool::{COMPONENTIZE_PY, JCO, WIT_BINDGEN, ZIG, run};
use super::project::{Language, Project};
use crate::cli::output::show;

/// Generated code goes here. Like the tools' other paths, it is relative to the plugin's folder.
const BINDINGS: &str = "build/bindings";

pub fn build(folder: &Path) -> anyhow::Result<()> {
    let project = Project::open(folder)?;
    let shown = project.component();
    let folder = std::path::absolute(folder)?;
    let component = std::path::absolute(&shown)?;
    clear(&folder, &component)
        .with_context(|| format!("cannot write to {}", component.with_file_name("").display()))?;
    match project.language {
        Language::Rust => rust::build(&folder, &component),
        Language::Python => python(&folder, &component),
        Language::Js => javascript(&folder, &component),
        Language::C => c(&folder, &component),
    }?;
    let size =
        fs::metadata(&component).with_context(|| format!("the build wrote no {}", shown.display()))?.len();
    show::line(&format!("Built {} ({} KiB)", shown.display(), size.div_ceil(1024)))
}

/// A failed build must not leave an older component to be tested or added.
fn clear(folder: &Path, component: &Path) -> std::io::Result<()> {
    if component.exists() {
        fs::remove_file(component)?;
    }
    if folder.join(BINDINGS).exists() {
        fs::remove_dir_all(folder.join(BINDINGS))?;
    }
    fs::create_dir_all(component.with_file_name(""))
}

fn python(folder: &Path, component: &Path) -> anyhow::Result<()> {
    let [program] = tool::find([COMPONENTIZE_PY], folder)?;
    let componentize = || {
        let mut command = program.command();
        command.args(["--quiet", "--wit-path", "wit"]);
        // The packages that the plugin imports come from here.
        if folder.join(".venv").is_dir() {
            command.env("VIRTUAL_ENV", folder.join(".venv"));
        }
        command
    };
    // These are for editors and type checkers. The component gets its own.
    run(componentize().args(["bindings", BINDINGS]))?;
    run(componentize().args(["componentize", "--python-path", "src", "app", "--output"]).arg(component))
}

fn javascript(folder: &Path, component: &Path) -> anyhow::Result<()> {
    let [jco] = tool::find([JCO], folder)?;
    let entry = if folder.join("src/index.ts").exists() { "src/index.ts" } else { "src/index.js" };
    run(jco
        .command()
        .args(["componentize", entry, "--wit", "wit", "--bundle", "--bundle-config", "bundle.mjs"])
        // The host has no wasi:http, so a component that imports it would not load.
        .args(["--disable", "http", "fetch-event", "--out"])
        .arg(component))
}

fn c(folder: &Path, component: &Path) -> anyhow::Result<()> {
    const MODULE: &str = "build/bindings/module.wasm";
    let [wit_bindgen, zig, jco] = tool::find([WIT_BINDGEN, ZIG, JCO], folder)?;
    let own = files_in(folder, "src", &["c"])?;
    run(wit_bindgen.command().args(["c", "wit", "--out-dir", BINDINGS]))?;
    run(zig
        .command()
        .args(["cc", "--target=wasm32-wasi", "-mexec-model=reactor", "-Os", "-Wall", "-Wextra"])
        .args(["-I", BINDINGS, "-o", MODULE])
        .args(own)
        .args(files_in(folder, BINDINGS, &["c", "o"])?))?;
    run(jco.command().args(["new", MODULE, "--wasi-reactor", "--output"]).arg(component))
}

fn files_in(folder: &Path, part: &str, extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let place = folder.join(part);
    let mut files = Vec::new();
    for entry in fs::read_dir(&place).with_context(|| format!("cannot read {}", place.display()))? {
        files.push(Path::new(part).join(entry?.file_name()));
    }
    files.retain(|file| extensions.iter().any(|kept| file.extension().is_some_and(|found| found == *kept)));
    files.sort();
    ensure!(!files.is_empty(), "{} holds no C file; put the plugin's code there", place.display());
    Ok(files)
}
