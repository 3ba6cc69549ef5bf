//! Where things are in the data folder.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::model::CheckpointId;

#[derive(Clone, Debug)]
pub struct DataFolder(PathBuf);

impl DataFolder {
    /// The path is made absolute, since a model server opens checkpoints by it.
    pub fn new(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub fn owner(&self) -> PathBuf {
        self.0.join("owner.json")
    }

    pub fn routing(&self) -> PathBuf {
        self.0.join("routing.json")
    }

    pub fn checkpoint(&self, id: &CheckpointId) -> PathBuf {
        self.0.join("checkpoints").join(id.as_ref())
    }

    /// Replaces a file in the folder with one that only its owner can read. A crash leaves the old or the new.
    pub fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let parent = path.parent().unwrap_or(&self.0);
        std::fs::create_dir_all(parent)?;
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(parent)?.sync_all()
    }
}
