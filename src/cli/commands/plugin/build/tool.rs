//! Finds and runs the programs that build a plugin.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, anyhow, ensure};

use crate::cli::commands::plugin::project::shell_word;

/// Searched before PATH, within the plugin's folder.
const OWN_FOLDERS: [&str; 2] = [".venv/bin", "node_modules/.bin"];

pub struct Tool {
    /// The names that its program goes by.
    names: &'static [&'static str],
    source: Source,
}

enum Source {
    Rustup,
    Crates(&'static str),
    PyPi(&'static str),
    Npm(&'static str),
}

pub const CARGO: Tool = Tool { names: &["cargo"], source: Source::Rustup };
pub const COMPONENTIZE_PY: Tool =
    Tool { names: &["componentize-py"], source: Source::PyPi("componentize-py==0.25.1") };
pub const JCO: Tool = Tool { names: &["jco"], source: Source::Npm("@bytecodealliance/jco@1.42.0") };
pub const WIT_BINDGEN: Tool = Tool {
    names: &["wit-bindgen"],
    source: Source::Crates("wit-bindgen-cli@0.61.1 --no-default-features --features c"),
};
pub const ZIG: Tool = Tool { names: &["zig", "python-zig"], source: Source::PyPi("ziglang==0.17.1") };

/// A tool that was found for a plugin's folder.
pub struct Program {
    path: PathBuf,
    folder: PathBuf,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.current_dir(&self.folder);
        command
    }
}

/// Fails with the command that installs each missing tool. `folder` is absolute.
pub fn find<const N: usize>(tools: [Tool; N], folder: &Path) -> anyhow::Result<[Program; N]> {
    let mut programs = Vec::new();
    let mut advice = Vec::new();
    for tool in tools {
        match tool.path(folder) {
            Some(path) => programs.push(Program { path, folder: folder.into() }),
            None => advice.push(format!(
                "{} is missing. Install it with:\n  {}",
                tool.names[0],
                tool.install(folder)
            )),
        }
    }
    programs.try_into().map_err(|_| anyhow!("{}", advice.join("\n")))
}

impl Tool {
    fn path(&self, folder: &Path) -> Option<PathBuf> {
        let search_path = env::var_os("PATH").unwrap_or_default();
        let is_program = |path: &PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let mut places = OWN_FOLDERS.iter().map(|own| folder.join(own)).chain(env::split_paths(&search_path));
        let found =
            places.find_map(|place| self.names.iter().map(|name| place.join(name)).find(is_program))?;
        std::path::absolute(found).ok()
    }

    fn install(&self, folder: &Path) -> String {
        let within = |part| shell_word(&folder.join(part));
        match self.source {
            Source::Rustup => {
                "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target wasm32-unknown-unknown"
                    .into()
            }
            Source::Crates(package) => format!("cargo install --locked {package}"),
            Source::PyPi(package) => {
                format!(
                    "python3 -m venv {} && {} install {package}",
                    within(".venv"),
                    within(".venv/bin/pip")
                )
            }
            Source::Npm(package) => {
                format!("npm install --prefix {} --save-dev --save-exact {package}", shell_word(folder))
            }
        }
    }
}

/// Lets the tool speak on stderr.
pub fn run(command: &mut Command) -> anyhow::Result<()> {
    output(command.stdout(io::stderr())).map(drop)
}

/// Gives the tool's stdout, and lets its stderr through.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed ({}); its own words are above", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
