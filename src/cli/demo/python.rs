//! The demo's Python: the trainer and the example, which travel inside the binary, and an
//! environment for them that is made once.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tokio::process::Command;

use super::child::Child;
use super::timeline::spinner;
use crate::model::digest;

/// Pairs of a path in the repository and its content, listed by `build.rs`.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python_sources.rs"));
pub const EXAMPLE: &str = "support_desk";

const OLDEST_PYTHON: &str = "3.11";
/// On Linux, PyPI's build of PyTorch brings gigabytes of CUDA libraries.
const CPU_TORCH_INDEX: &str = "https://download.pytorch.org/whl/cpu";

/// The example's standing rules, as config.
pub fn example_rules() -> String {
    SOURCES.iter().filter(|(path, _)| path.ends_with("/rules.toml")).map(|(_, content)| *content).collect()
}

pub struct Python {
    program: PathBuf,
    import_path: OsString,
    logs: PathBuf,
}

impl Python {
    /// Downloads nothing if an earlier run made the same environment.
    pub async fn prepare(system_python: &Path, cache: &Path, logs: &Path) -> anyhow::Result<Self> {
        let requirement_files = || SOURCES.iter().filter(|(path, _)| path.ends_with("/requirements.txt"));
        let environment = cache.join(format!("python-{}", digest(&requirement_files().collect::<Vec<_>>())));
        let sources = cache.join(format!("sources-{}", digest(&SOURCES)));
        let projects = requirement_files().map(|(path, _)| sources.join(path).with_file_name(""));
        let python = Self {
            program: environment.join("bin/python"),
            import_path: std::env::join_paths(projects)?,
            logs: logs.into(),
        };

        let _only_installer = lock(cache)
            .await
            .with_context(|| format!("cannot write to {}; pass another --cache-dir", cache.display()))?;
        unpack(&sources).with_context(|| format!("cannot write to {}", sources.display()))?;
        let installed = environment.join("installed");
        if !(installed.exists() && python.program.exists()) {
            check_version(system_python).await?;
            let mut venv = Command::new(system_python);
            Child::spawn("venv", venv.args(["-m", "venv", "--clear"]).arg(&environment), logs)?
                .finish(drop)
                .await?;
            python.install(requirement_files().flat_map(|(_, content)| content.lines())).await?;
            File::create(installed)?;
        }
        Ok(python)
    }

    /// Fetches the model, unless it is on this machine.
    pub async fn download(&self, model: &str) -> anyhow::Result<()> {
        let _spinner = spinner(&format!("Looking for {model}, and downloading it the first time"));
        self.spawn("download", ["outrigger_trainer.download", "--model", model])?.finish(drop).await
    }

    /// Runs `python -m` with these arguments.
    pub fn spawn(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> anyhow::Result<Child> {
        let mut command = Command::new(&self.program);
        // -P keeps whatever is in the current folder from being imported.
        command
            .args(["-P", "-u", "-m"])
            .args(arguments)
            .env("PYTHONPATH", &self.import_path)
            .env_remove("OUTRIGGER_TOKEN");
        // The SDK would otherwise send calls for loopback to the user's HTTP proxy.
        let direct = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
        Child::spawn(name, command.env("no_proxy", format!("127.0.0.1,{direct}")), &self.logs)
    }

    async fn install(&self, lines: impl Iterator<Item = &str>) -> anyhow::Result<()> {
        let requirements: Vec<_> = lines
            .filter_map(|line| line.split('#').next())
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        let pip = async |name, arguments: &[&str]| {
            self.spawn(name, [&["pip", "install"], arguments].concat())?.finish(drop).await
        };
        let has_gpu = Path::new("/proc/driver/nvidia").exists();
        if let Some(torch) = requirements
            .iter()
            .find(|line| line.starts_with("torch=="))
            .filter(|_| cfg!(target_os = "linux") && !has_gpu)
        {
            let spinner = spinner("Installing PyTorch's CPU build; this happens once");
            let outcome = pip(
                "pip-torch",
                &[torch, "--no-deps", "--retries=1", "--timeout=15", "--index-url", CPU_TORCH_INDEX],
            )
            .await;
            drop(spinner);
            if outcome.is_err() {
                eprintln!(
                    "{CPU_TORCH_INDEX} did not give {torch}, so it comes from PyPI and takes about 6 GB."
                );
            }
        }
        let _spinner = spinner("Installing the Python packages; this happens once, and takes a few minutes");
        pip("pip", &requirements)
            .await
            .context("cannot install the Python packages; check that pip can reach PyPI")
    }
}

/// Waits for any other demo that is setting up the same cache.
async fn lock(cache: &Path) -> anyhow::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("lock"))?;
    Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await??)
}

fn unpack(folder: &Path) -> std::io::Result<()> {
    for (path, content) in SOURCES {
        let path = folder.join(path);
        if !fs::read(&path).is_ok_and(|found| found == content.as_bytes()) {
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
    }
    Ok(())
}

async fn check_version(python: &Path) -> anyhow::Result<()> {
    let test = format!("import sys; sys.exit(sys.version_info < ({}))", OLDEST_PYTHON.replace('.', ","));
    let fault = match Command::new(python).args(["-c", &test]).output().await {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(_) => "is older or does not work".into(),
        Err(error) => format!("cannot be started ({error})"),
    };
    anyhow::bail!(
        "the demo needs Python {OLDEST_PYTHON} or later, and `{}` {fault}; install one, or name it with --python",
        python.display()
    )
}
