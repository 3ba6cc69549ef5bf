//! A process that reports in JSON lines, and does not outlive the command.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{ChildStdout, Command};

const QUOTED_LOG_LINES: usize = 6;

pub struct Child {
    name: String,
    process: tokio::process::Child,
    output: Lines<BufReader<ChildStdout>>,
    log: PathBuf,
}

impl Child {
    /// Its standard error goes to `NAME.log` in `logs`.
    pub fn spawn(name: &str, command: &mut Command, logs: &Path) -> anyhow::Result<Self> {
        let log = logs.join(format!("{name}.log"));
        let errors = std::fs::create_dir_all(logs).and_then(|()| File::create(&log));
        let errors = errors.with_context(|| format!("cannot write {}", log.display()))?;
        // In a group of its own, so that its children can be killed with it.
        let spawned =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors).process_group(0).spawn();
        let mut process =
            spawned.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        let output = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        Ok(Self { name: name.into(), process, output, log })
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// None once it has ended well. If it failed, the error quotes the end of its log.
    pub async fn next_event(&mut self) -> anyhow::Result<Option<Value>> {
        while let Some(line) = self.output.next_line().await? {
            if let Ok(event @ Value::Object(_)) = serde_json::from_str(&line) {
                return Ok(Some(event));
            }
        }
        let status = self.process.wait().await?;
        if status.success() {
            return Ok(None);
        }
        let log = String::from_utf8_lossy(&std::fs::read(&self.log)?).into_owned();
        let lines: Vec<_> = log.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
        let end = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n  ");
        anyhow::bail!("{} failed ({status}). The end of {}:\n  {end}", self.name, self.log.display())
    }

    pub async fn finish(&mut self, mut on_event: impl FnMut(Value)) -> anyhow::Result<()> {
        while let Some(event) = self.next_event().await? {
            on_event(event);
        }
        Ok(())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(group) = self.process.id().and_then(|id| Pid::from_raw(id.cast_signed())) else { return };
        if kill_process_group(group, Signal::KILL).is_ok() {
            // So that it is gone by the time the shell's prompt is back.
            let _ = rustix::process::waitpid(Some(group), rustix::process::WaitOptions::empty());
        }
    }
}
