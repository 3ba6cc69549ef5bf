//! The commits of a repository that the config names.

use anyhow::Context;

use super::git::{Git, GitError, fields};
use crate::config::Repository;
use crate::model::{Commit, TextFile};

/// These two are also in the words of `Unfit`.
const MOST_FILES: usize = 64;
const MOST_BYTES: u64 = 1 << 20;
/// Git's modes for a file that is absent, and for a submodule.
const ABSENT: &str = "000000";
const SUBMODULE: &str = "160000";

/// Why a commit is no source.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("it changes no test")]
    NoTest,
    #[error("it changes only tests")]
    OnlyTests,
    #[error("it changes over 64 files or 1 MiB")]
    TooLarge,
    #[error("it changes a submodule, or what is not UTF-8 text")]
    NotText,
    /// This says nothing of the commit, so it is tried again.
    #[error("{0}")]
    Unread(String),
}

impl From<GitError> for Unfit {
    fn from(error: GitError) -> Self {
        match error {
            GitError::TooLong => Self::TooLarge,
            _ => Self::Unread(error.to_string()),
        }
    }
}

pub struct History<'a> {
    pub(super) git: Git,
    pub(super) table: &'a Repository,
}

/// One file of a commit.
pub(super) struct Changed {
    pub path: String,
    /// The id of what it held, unless it is new.
    before: Option<String>,
    pub is_removed: bool,
    is_submodule: bool,
}

impl<'a> History<'a> {
    pub fn open(table: &'a Repository) -> anyhow::Result<Self> {
        Ok(Self { git: Git::at(&table.path)?, table })
    }

    /// The newest that have one parent, and change something in the table's `paths`.
    pub async fn hashes(&self) -> anyhow::Result<Vec<String>> {
        let Repository { path, branch, commits, .. } = self.table;
        let most = format!("--max-count={}", commits.get().min(i32::MAX as usize));
        let list = ["rev-list", "--no-merges", "--min-parents=1", &most, "--end-of-options", branch];
        let listed = self.git.line(&self.within_paths(&list)).await;
        let listed =
            listed.with_context(|| format!("cannot list the commits of {branch} in {}", path.display()))?;
        Ok(listed.lines().map(Into::into).collect())
    }

    pub async fn commit(&self, hash: &str) -> Result<Commit, Unfit> {
        let (tests, others): (Vec<_>, Vec<_>) =
            self.changed(hash).await?.into_iter().partition(|file| self.table.is_test(&file.path));
        let flaws = [
            (tests.iter().all(|file| file.is_removed), Unfit::NoTest),
            (others.is_empty(), Unfit::OnlyTests),
            (tests.len() + others.len() > MOST_FILES, Unfit::TooLarge),
            (others.iter().any(|file| file.is_submodule), Unfit::NotText),
        ];
        flaws.into_iter().try_for_each(|(holds, flaw)| if holds { Err(flaw) } else { Ok(()) })?;

        let mut room = MOST_BYTES;
        let change = text(self.diff(hash, &others, &["--text"], &mut room).await?)?;
        let tests = String::from_utf8_lossy(&self.diff(hash, &tests, &[], &mut room).await?).into();
        let mut files = Vec::new();
        for Changed { path, before, .. } in others {
            let Some(blob) = before else { continue };
            files.push(TextFile {
                path,
                text: text(self.read(&["cat-file", "blob", &blob], &mut room).await?)?,
            });
        }
        let show =
            ["rev-list", "--max-count=1", "--encoding=UTF-8", "--no-commit-header", "--format=%B", hash];
        let message = String::from_utf8_lossy(&self.read(&show, &mut room).await?).into();
        Ok(Commit { message, tests, change, files })
    }

    pub(super) async fn changed(&self, hash: &str) -> Result<Vec<Changed>, GitError> {
        let list = ["diff-tree", "-r", "-z", "--no-commit-id", "--no-renames", "--no-abbrev", hash];
        let output = self.git.run(&self.within_paths(&list), b"").await?;
        let fields: Vec<_> = fields(&output).map(String::from_utf8_lossy).collect();
        let read = |pair: &[std::borrow::Cow<str>]| {
            let mut words = pair[0].trim_start_matches(':').split(' ');
            let old_mode = words.next()?;
            let new_mode = words.next()?;
            let blob = words.next()?;
            Some(Changed {
                path: pair.get(1)?.to_string(),
                before: (old_mode != ABSENT).then(|| blob.into()),
                is_removed: new_mode == ABSENT,
                is_submodule: [old_mode, new_mode].contains(&SUBMODULE),
            })
        };
        Ok(fields.chunks(2).filter_map(read).collect())
    }

    async fn diff(
        &self,
        hash: &str,
        files: &[Changed],
        flags: &[&str],
        room: &mut u64,
    ) -> Result<Vec<u8>, GitError> {
        let diff =
            ["--literal-pathspecs", "diff-tree", "-p", "--no-commit-id", "--no-ext-diff", "--no-textconv"];
        let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
        self.read(&[&diff[..], flags, &[hash, "--"], &paths].concat(), room).await
    }

    async fn read(&self, arguments: &[&str], room: &mut u64) -> Result<Vec<u8>, GitError> {
        self.git.run_within(*room, arguments, b"").await.inspect(|output| *room -= output.len() as u64)
    }

    fn within_paths<'b>(&'b self, arguments: &[&'b str]) -> Vec<&'b str> {
        arguments.iter().copied().chain(["--"]).chain(self.table.paths.iter().map(String::as_str)).collect()
    }
}

fn text(bytes: Vec<u8>) -> Result<String, Unfit> {
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(Unfit::NotText)
}
