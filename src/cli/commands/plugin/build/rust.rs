//! Builds a plugin with cargo.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};
use serde::Deserialize;

use super::tool::{self, CARGO};
use crate::cli::commands::plugin::project::shell_word;

const TARGET: &str = "wasm32-unknown-unknown";

/// One of cargo's messages. They say where the component is, whatever target folder the user has set.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

pub fn build(folder: &Path, component: &Path) -> anyhow::Result<()> {
    let [cargo] = tool::find([CARGO], folder)?;
    check_target(folder)?;
    let arguments = ["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"];
    let messages = tool::output(cargo.command().args(arguments))?;
    let built = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .flat_map(|artifact| artifact.filenames)
        .rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context(r#"cargo made no component; Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)?;
    fs::copy(built, component).with_context(|| format!("cannot write {}", component.display()))?;
    Ok(())
}

fn check_target(folder: &Path) -> anyhow::Result<()> {
    // In the plugin's folder, since rustup chooses the toolchain by folder.
    let rustc = |arguments: &[&str]| tool::output(Command::new("rustc").current_dir(folder).args(arguments));
    let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?.trim_end());
    if sysroot.join("lib/rustlib").join(TARGET).is_dir() {
        return Ok(());
    }
    let install = if sysroot.join("conda-meta").is_dir() {
        let version = rustc(&["--version"])?;
        let version = version.split(' ').nth(1).context("rustc --version gave no version")?;
        format!("conda install --prefix {} -c conda-forge rust-std-{TARGET}={version}", shell_word(&sysroot))
    } else {
        format!("rustup target add {TARGET}")
    };
    bail!("Rust's target {TARGET} is missing. Install it with:\n  {install}")
}
