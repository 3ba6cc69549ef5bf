//! The `git` program, asked only with its plumbing, which runs no hook, pager, filter or diff driver.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::process;

const TIME_LIMIT: Duration = Duration::from_mins(5);
const MOST_OUTPUT_BYTES: u64 = 256 << 20;
const MOST_COMPLAINT_BYTES: u64 = 64 << 10;
/// A repository may be another user's, as in a container, since nothing that it configures is run.
const OVERRIDES: [&str; 4] =
    ["core.fsmonitor=false", "core.hooksPath=/dev/null", "core.quotePath=false", "safe.directory=*"];
/// The last two keep a partial clone from fetching, which would run its remote's helper.
const VARIABLES: [(&str, &str); 5] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum GitError {
    #[error("cannot run git ({0}); install it, and put it on PATH")]
    Unstarted(#[from] std::io::Error),
    #[error("git ran for over {} minutes", TIME_LIMIT.as_secs() / 60)]
    TooSlow,
    #[error("git printed more than the limit")]
    TooLong,
    #[error("git said: {0}")]
    Refused(String),
}

/// One repository.
pub(super) struct Git {
    folder: OsString,
    variables: Vec<(&'static str, OsString)>,
}

impl Git {
    /// The operator's. A folder that only lies inside a repository is not taken for it.
    pub fn at(folder: &Path) -> anyhow::Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
        let ceiling = folder.parent().map(|parent| ("GIT_CEILING_DIRECTORIES", parent.into()));
        Ok(Self { variables: ceiling.into_iter().collect(), folder: folder.into() })
    }

    /// A new repository in `home`, for the files in `folder`. It borrows this one's objects and nothing else.
    pub async fn borrower(&self, home: &Path, folder: &Path) -> anyhow::Result<Self> {
        let objects = self.line(&["rev-parse", "--path-format=absolute", "--git-path", "objects"]).await?;
        let format = self.line(&["rev-parse", "--show-object-format"]).await?;
        let variables = vec![("GIT_DIR", home.into()), ("GIT_WORK_TREE", folder.into())];
        let borrower = Self { folder: folder.into(), variables };
        borrower.run(&["init", "--quiet", "--template=", "--object-format", &format], b"").await?;
        tokio::fs::write(home.join("objects/info/alternates"), objects).await?;
        Ok(borrower)
    }

    pub async fn line(&self, arguments: &[&str]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.run(arguments, b"").await?).trim_end_matches('\n').into())
    }

    pub async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, GitError> {
        self.run_within(MOST_OUTPUT_BYTES, arguments, input).await
    }

    pub async fn run_within(
        &self,
        bytes: u64,
        arguments: &[&str],
        input: &[u8],
    ) -> Result<Vec<u8>, GitError> {
        let mut command = process::command("git", &[]);
        command.envs(VARIABLES).envs(self.variables.iter().cloned()).arg("-C").arg(&self.folder);
        command.args(OVERRIDES.iter().flat_map(|it| ["-c", it])).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, _group) = process::spawn(command)?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let finish = async {
            // If git stops reading, its status says why.
            let write = async move { stdin?.write_all(input).await.ok() };
            let (_, output, complaint) =
                tokio::join!(write, read(stdout, bytes + 1), read(stderr, MOST_COMPLAINT_BYTES));
            let output = Some(output?).filter(|it| it.len() as u64 <= bytes).ok_or(GitError::TooLong)?;
            match child.wait().await?.success() {
                true => Ok(output),
                false => {
                    let complaint = String::from_utf8_lossy(&complaint?).into_owned();
                    Err(GitError::Refused(complaint.lines().last().unwrap_or("nothing").into()))
                }
            }
        };
        tokio::time::timeout(TIME_LIMIT, finish).await.unwrap_or(Err(GitError::TooSlow))
    }
}

/// Then closes the pipe, which stops a program that has more to say.
async fn read(pipe: Option<impl AsyncRead + Unpin>, most_bytes: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.expect("it was piped").take(most_bytes).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

/// The fields of output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}
