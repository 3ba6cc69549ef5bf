//! A scratch folder that holds a commit's parent, a reply's change, and the commit's tests.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::git::{Git, GitError, fields};
use super::history::History;
use super::patch::Patch;

/// It is put together in an index of its own, where a patch can reach nothing outside the tree. The
/// folder holds no `.git`, so the tests cannot read the commit's own change there.
pub(super) struct Checkout<'a> {
    history: &'a History<'a>,
    hash: &'a str,
    git: Git,
    pub folder: PathBuf,
    _scratch: TempDir,
}

impl<'a> Checkout<'a> {
    pub async fn of_parent(history: &'a History<'a>, hash: &'a str) -> anyhow::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("outrigger-").permissions(private).tempdir()?;
        let folder = scratch.path().join("work");
        tokio::fs::create_dir(&folder).await?;
        let git = history.git.borrower(&scratch.path().join("git"), &folder).await?;
        git.run(&["read-tree", &format!("{hash}^")], b"").await?;
        Ok(Self { history, hash, git, folder, _scratch: scratch })
    }

    /// Models miscount a hunk's lines and slip in its spacing, and neither is what a task teaches.
    pub async fn apply(&self, patch: &Patch) -> Result<(), GitError> {
        let strip = if patch.has_prefixes() { "-p1" } else { "-p0" };
        let lenient = ["--recount", "--unidiff-zero", "--ignore-whitespace", "--whitespace=nowarn"];
        self.git
            .run(&[&["apply", "--cached", strip], &lenient[..]].concat(), patch.text.as_bytes())
            .await
            .map(drop)
    }

    /// Writes the files. Every test file is the commit's, whatever a patch added, changed or removed.
    pub async fn write(&self) -> Result<(), GitError> {
        let now = self.git.run(&["ls-files", "-z"], b"").await?;
        let wanted = self.git.run(&["ls-tree", "-r", "-z", self.hash], b"").await?;
        let is_test = |path: &[u8]| self.history.table.is_test(&String::from_utf8_lossy(path));
        let mut entries = Vec::new();
        let absent = format!("0 {}\t", "0".repeat(self.hash.len()));
        for path in fields(&now).filter(|path| is_test(path)) {
            entries.extend([absent.as_bytes(), path, b"\0"].concat());
        }
        for entry in
            fields(&wanted).filter(|it| it.splitn(2, |byte| *byte == b'\t').last().is_some_and(is_test))
        {
            entries.extend([entry, b"\0"].concat());
        }
        self.git.run(&["update-index", "-z", "--index-info"], &entries).await?;
        self.git.run(&["checkout-index", "--all"], b"").await.map(drop)
    }
}
