//! Scores `passes-tests`, by running the command that the operator named and nothing else.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::checkout::Checkout;
use super::git::GitError;
use super::history::History;
use super::patch::Patch;
use crate::config::{Config, Repository};
use crate::model::{Criterion, Location, Score, Task, digest};
use crate::process;

/// Shells and container runtimes end so when they could not run what they were given.
const SANDBOX_FAILED: std::ops::RangeInclusive<i32> = 125..=127;
const KEPT_OUTPUT_BYTES: usize = 1000;
/// A process that left the group may hold the pipe open for ever.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Tester {
    config: Arc<Config>,
    /// By repository.
    places: BTreeMap<String, Semaphore>,
}

impl Tester {
    pub fn new(config: Arc<Config>) -> Self {
        let places = |table: &Repository| Semaphore::new(table.concurrency.get().min(Semaphore::MAX_PERMITS));
        let places = config.repositories.iter().map(|(name, table)| (name.clone(), places(table))).collect();
        Self { config, places }
    }

    /// A digest of how the task's tests are run, if it has any.
    pub fn setup(&self, task: &Task) -> Option<String> {
        let Some(Location::Commit { table, .. }) = &task.location else { return None };
        Some(digest(&self.config.repositories.get(table)?.test_setup()))
    }

    /// What the reply can cause is 0, so that hanging or crashing never pays. What it cannot is unknown.
    pub async fn score(&self, task: &Task, reply: &str) -> Score {
        let unknown = |reason| Score::unknown(&Criterion::PassesTests, reason, None);
        let reference = task.answer().text();
        let mut result = self.test(task, reply).await;
        // Code under test can end as a broken sandbox does. The reference tells the two apart.
        if result.is_err()
            && reply != reference
            && self.test(task, &reference).await.is_ok_and(|(passed, _)| passed)
        {
            result = self.test(task, reply).await.or_else(|error| Ok((false, format!("{error:#}"))));
        }
        match result {
            Ok((passed, reason)) => Score { value: Some(passed.into()), ..unknown(reason) },
            Err(error) => unknown(format!("{error:#}")),
        }
    }

    async fn test(&self, task: &Task, reply: &str) -> anyhow::Result<(bool, String)> {
        let Some(Location::Commit { table: name, hash }) = &task.location else {
            bail!("only a task from a commit has tests")
        };
        let table = self.config.repositories.get(name).filter(|table| !table.test_command.is_empty());
        let table = table.with_context(|| format!("the config has no repositories.{name}.test_command"))?;
        let patch = Patch::find(reply);
        // For an empty reply they do run, since that is how a task shows that they fail without a change.
        if patch.is_none() && !reply.is_empty() {
            return Ok((false, "the reply has no unified diff".into()));
        }
        let _place = self.places[name].acquire().await;
        let history = History::open(table)?;
        let place = || format!("commit {hash} of repositories.{name}");
        let checkout = Checkout::of_parent(&history, hash).await.with_context(place)?;
        if let Some(patch) = patch {
            match checkout.apply(&patch).await {
                Err(GitError::Refused(why)) => return Ok((false, format!("the diff does not apply: {why}"))),
                applied => applied?,
            }
        }
        checkout.write().await.with_context(place)?;
        let changed = history.changed(hash).await?.into_iter().filter(|file| !file.is_removed);
        let tests: Vec<_> = changed.map(|file| file.path).filter(|path| table.is_test(path)).collect();
        let key = format!("repositories.{name}.test_command");
        // A slow moment must neither refuse a task, nor pass for proof that its tests fail with no change.
        let is_check = reply.is_empty() || reply == task.answer().text();
        let ran = run(table, &checkout.folder, &tests).await;
        match ran.with_context(|| format!("cannot start {:?}; mend {key}", table.test_command[0]))? {
            (status, output) if is_check && status.is_none_or(|status| status.code().is_none()) => {
                bail!("the tests were killed, or ran past repositories.{name}.time_limit: {output}")
            }
            (None, output) => {
                Ok((false, format!("the tests ran past repositories.{name}.time_limit: {output}")))
            }
            (Some(status), _) if status.success() => Ok((true, "the tests pass".into())),
            (Some(status), output) if status.code().is_some_and(|code| SANDBOX_FAILED.contains(&code)) => {
                bail!("{key} could not run the tests, and ended with {status}: {output}")
            }
            (Some(status), output) => Ok((false, format!("the tests ended with {status}: {output}"))),
        }
    }
}

/// Gives no status if the time ran out, and the end of the output.
async fn run(
    table: &Repository,
    folder: &Path,
    tests: &[String],
) -> std::io::Result<(Option<ExitStatus>, String)> {
    let fill = |argument: &String| -> Vec<OsString> {
        match argument.as_str() {
            // A file's name must not pass for an option.
            "{tests}" => tests.iter().map(|path| format!("./{path}").into()).collect(),
            _ => vec![argument.replace("{folder}", &folder.to_string_lossy()).into()],
        }
    };
    let (reader, writer) = std::io::pipe()?;
    let mut command = process::command(&table.test_command[0], &table.pass_env);
    command.args(table.test_command[1..].iter().flat_map(fill)).current_dir(folder);
    command.env("OUTRIGGER_TEST_FILES", tests.join("\n"));
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let (mut child, group) = process::spawn(command)?;
    let output = AbortOnDropHandle::new(tokio::spawn(end_of(Receiver::from_owned_fd(reader.into())?)));
    let status = timeout(table.time_limit, child.wait()).await.ok().transpose()?;
    drop(group);
    Ok((status, timeout(LAST_WORDS, output).await.ok().and_then(Result::ok).unwrap_or_default()))
}

async fn end_of(mut output: Receiver) -> String {
    let mut end = Vec::new();
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = output.read(&mut chunk).await {
        end.extend(&chunk[..length]);
        end.drain(..end.len().saturating_sub(KEPT_OUTPUT_BYTES));
    }
    String::from_utf8_lossy(&end).trim().into()
}
