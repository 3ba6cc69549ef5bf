//! The Python of `learn` and `demo`: the trainer and the example, which travel inside the binary, and an
//! environment for them that is made once.

mod child;
mod installed;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;
pub use child::Child;
use clap::Args;
use tokio::process::Command;

use super::options::cache_folder;
use super::output::progress::announced;
use super::output::show;
use crate::embedded;
use crate::model::digest;

const OLDEST_PYTHON: &str = "3.11";
/// On Linux, PyPI's build of PyTorch brings gigabytes of CUDA libraries.
const CPU_TORCH_INDEX: &str = "https://download.pytorch.org/whl/cpu";
/// PyTorch, and what is of no use without it.
const FOR_WEIGHTS: [&str; 6] = ["torch", "transformers", "peft", "trl", "accelerate", "datasets"];

#[derive(Args)]
pub struct PythonOptions {
    /// Where the Python environment is kept [default: `outrigger` in your cache folder]
    #[arg(long, value_name = "DIR", env = "OUTRIGGER_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    /// The Python to make that environment from
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
}

impl PythonOptions {
    pub fn cache(&self) -> anyhow::Result<PathBuf> {
        cache_folder(self.cache_dir.clone()).context("there is no cache folder; pass --cache-dir")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Packages {
    All,
    /// Enough for the method `prompt`.
    WithoutTorch,
}

impl Packages {
    /// The file that an environment has once they are installed.
    fn marker(self) -> &'static str {
        match self {
            Self::All => "installed",
            Self::WithoutTorch => "installed-without-torch",
        }
    }

    fn requirements(self) -> Vec<&'static str> {
        let is_wanted = |line: &&str| {
            let name = line.split(['=', '<', '>', '~', '[', ';', ' ']).next().unwrap_or_default();
            !name.is_empty() && (self == Self::All || !FOR_WEIGHTS.contains(&name))
        };
        let lines = requirement_files().flat_map(|(_, content)| content.lines());
        lines.filter_map(|line| line.split('#').next()).map(str::trim).filter(is_wanted).collect()
    }
}

/// The text of one of the files that travel inside the binary.
pub fn source(path: &str) -> Option<&'static str> {
    embedded::python().remove(path)
}

fn requirement_files() -> impl Iterator<Item = (String, &'static str)> {
    embedded::python().into_iter().filter(|(path, _)| path.ends_with("/requirements.txt"))
}

pub struct Python {
    system_python: PathBuf,
    cache: PathBuf,
    environment: PathBuf,
    /// Whether the environment came with the binary. It is then the user's, and is never changed.
    is_complete: bool,
    sources: PathBuf,
    import_path: OsString,
    logs: PathBuf,
}

impl Python {
    /// Nothing is written until `install`.
    pub fn new(options: &PythonOptions, logs: &Path) -> anyhow::Result<Self> {
        let cache = options.cache()?;
        let sources = cache.join(format!("sources-{}", digest(&Vec::from_iter(embedded::python()))));
        let projects = requirement_files().map(|(path, _)| sources.join(path).with_file_name(""));
        let installed = installed::environment_with(&Packages::All.requirements());
        let own = cache.join(format!("python-{}", digest(&Vec::from_iter(requirement_files()))));
        Ok(Self {
            system_python: options.python.clone(),
            is_complete: installed.is_some(),
            environment: installed.unwrap_or(own),
            import_path: std::env::join_paths(projects)?,
            logs: logs.into(),
            sources,
            cache,
        })
    }

    /// Downloads nothing if an earlier run made the same environment.
    pub async fn install(&self, packages: Packages) -> anyhow::Result<()> {
        let Self { cache, environment, sources, .. } = self;
        let _only_installer = lock(cache)
            .await
            .with_context(|| format!("cannot write to {}; pass another --cache-dir", cache.display()))?;
        unpack(sources).with_context(|| format!("cannot write to {}", sources.display()))?;
        let has =
            |packages: Packages| environment.join(packages.marker()).exists() && self.program().exists();
        if self.is_complete || has(Packages::All) || has(packages) {
            return Ok(());
        }
        if !has(Packages::WithoutTorch) {
            check_version(&self.system_python).await?;
            let mut venv = Command::new(&self.system_python);
            venv.args(["-m", "venv", "--clear"]).arg(environment).env_remove("OUTRIGGER_TOKEN");
            Child::spawn("venv", &mut venv, &self.logs)?.finish(drop).await?;
        }
        self.pip_install(&packages.requirements()).await?;
        File::create(environment.join(packages.marker()))?;
        Ok(())
    }

    /// Fetches the model, unless it is on this machine, and gives its folder.
    pub async fn download(&self, model: &str) -> anyhow::Result<PathBuf> {
        let _spinner = announced(&format!("Looking for {model}, and downloading it the first time"));
        let mut folder = None;
        let mut child =
            self.spawn("download", ["outrigger_trainer.download", &format!("--model={model}")])?;
        child.finish(|event| folder = event["path"].as_str().map(PathBuf::from)).await?;
        folder.with_context(|| format!("the download named no folder; read {}", child.log().display()))
    }

    /// Runs `python -m` with these arguments.
    pub fn spawn(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> anyhow::Result<Child> {
        Child::spawn(name, &mut self.command(arguments), &self.logs)
    }

    /// The same, for a client of the admin API. Other users can read a command line, but not its variables.
    pub fn spawn_with_token(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        token: &str,
    ) -> anyhow::Result<Child> {
        Child::spawn(name, self.command(arguments).env("OUTRIGGER_TOKEN", token), &self.logs)
    }

    fn program(&self) -> PathBuf {
        self.environment.join("bin/python")
    }

    fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.program());
        // -P keeps whatever is in the current folder from being imported.
        command.args(["-P", "-u", "-m"]).args(arguments);
        command.env("PYTHONPATH", &self.import_path).env_remove("OUTRIGGER_TOKEN");
        // The SDK would otherwise send calls for loopback to the user's HTTP proxy.
        let direct = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
        command.env("no_proxy", format!("127.0.0.1,{direct}"));
        command
    }

    async fn pip_install(&self, requirements: &[&str]) -> anyhow::Result<()> {
        let pip = async |name, arguments: &[&str]| {
            self.spawn(name, [&["pip", "install"], arguments].concat())?.finish(drop).await
        };
        let has_gpu = Path::new("/proc/driver/nvidia").exists();
        if let Some(torch) = requirements
            .iter()
            .find(|line| line.starts_with("torch=="))
            .filter(|_| cfg!(target_os = "linux") && !has_gpu)
        {
            let spinner = announced("Installing PyTorch's CPU build; this happens once");
            let outcome = pip(
                "pip-torch",
                &[torch, "--no-deps", "--retries=1", "--timeout=15", "--index-url", CPU_TORCH_INDEX],
            )
            .await;
            drop(spinner);
            if outcome.is_err() {
                show::aside(&format!(
                    "{CPU_TORCH_INDEX} did not give {torch}, so it comes from PyPI and takes about 6 GB."
                ));
            }
        }
        let _spinner =
            announced("Installing the Python packages; this happens once, and takes a few minutes");
        pip("pip", requirements)
            .await
            .context("cannot install the Python packages; check that pip can reach PyPI")
    }
}

/// Waits for any other command that is setting up the same cache.
async fn lock(cache: &Path) -> anyhow::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("lock"))?;
    Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await??)
}

fn unpack(folder: &Path) -> std::io::Result<()> {
    for (path, content) in embedded::python() {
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
        "the worker needs Python {OLDEST_PYTHON} or later, and `{}` {fault}; install one, or name it with --python",
        python.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wheels_extra_is_what_would_otherwise_be_installed() {
        let project: toml::Table = include_str!("../../../pyproject.toml").parse().unwrap();
        let extra = project["project"]["optional-dependencies"]["trainer"].as_array().unwrap();
        let mut extra = Vec::from_iter(extra.iter().map(|pin| pin.as_str().unwrap()));
        let mut required = Packages::All.requirements();
        extra.sort_unstable();
        required.sort_unstable();
        assert_eq!(extra, required);
    }
}
