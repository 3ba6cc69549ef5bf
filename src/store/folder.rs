//! Where things are in the data folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::model::CheckpointId;

const PROBE_BYTES: usize = 2 << 20;

#[derive(Clone, Debug)]
pub struct DataFolder(PathBuf);

macro_rules! places {
    ($($visibility:vis $name:ident: $path:literal,)*) => {$(
        $visibility fn $name(&self) -> PathBuf {
            self.0.join($path)
        }
    )*};
}

impl DataFolder {
    places! {
        pub format: "format",
        pub config_path: "config-path",
        pub overrides: "overrides.json",
        pub owner: "owner.json",
        pub routing: "routing.json",
        token: "token",
        pub(super) components: "plugins",
        pub(super) journals: "journals",
        pub(super) lock: "lock",
        pub(super) states: "state",
        pub(super) current_state: "state/current",
        pub(super) spans: "spans",
        pub(super) segments: "segments",
        pub(super) checkpoints: "checkpoints",
        pub(super) scratch: "scratch",
    }

    /// The path is made absolute, since a model server opens checkpoints by it.
    pub fn new(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Several data folders can share one, so that each plugin is compiled once.
    pub fn compiled(&self) -> PathBuf {
        let shared =
            std::env::var_os("OUTRIGGER_CACHE_DIR").and_then(|folder| std::path::absolute(folder).ok());
        shared.as_deref().unwrap_or(self.path()).join("compiled")
    }

    pub fn checkpoint(&self, id: &CheckpointId) -> PathBuf {
        self.checkpoints().join(id.as_ref())
    }

    /// Each part is private, since the folder itself may be a volume that is not.
    pub fn create(&self) -> io::Result<()> {
        let parts = [
            Self::scratch,
            Self::states,
            Self::spans,
            Self::segments,
            Self::checkpoints,
            Self::components,
            Self::journals,
        ];
        parts
            .into_iter()
            .try_for_each(|part| DirBuilder::new().recursive(true).mode(0o700).create(part(self)))
    }

    /// Gives the owner's token, which outlasts restarts so that a worker or a script can hold it. It is
    /// `new` if there is none yet.
    pub fn keep_token(&self, new: &str) -> io::Result<String> {
        if !fs::exists(self.token())? {
            self.create()?;
            let mut file = tempfile::NamedTempFile::new_in(self.scratch())?;
            file.write_all(new.as_bytes())?;
            file.as_file().sync_all()?;
            // Another process may have been first, and its token then stands.
            let _ = file.persist_noclobber(self.token());
        }
        let token = fs::read_to_string(self.token())?.trim().to_owned();
        if token.len() < new.len() { Err(io::ErrorKind::InvalidData.into()) } else { Ok(token) }
    }

    /// Whether the disk takes a write of some size.
    pub(super) fn has_room(&self) -> bool {
        let file = tempfile::tempfile_in(self.scratch());
        file.and_then(|mut file| file.write_all(&vec![1; PROBE_BYTES]).and_then(|()| file.sync_all())).is_ok()
    }

    /// Removes the half-written files of a process that crashed.
    pub(super) fn clear_scratch(&self) -> io::Result<()> {
        let mut ours = entries(&self.scratch())?
            .into_iter()
            .filter(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp")));
        ours.try_for_each(|path| if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
    }

    /// Replaces a file in the folder with one that only its owner can read. A crash leaves the old or the new.
    pub fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.replace_with(path, |mut file| file.write_all(content))
    }

    pub(super) fn replace_with<E: From<io::Error>>(
        &self,
        path: &Path,
        write: impl FnOnce(&File) -> Result<(), E>,
    ) -> Result<(), E> {
        let file = tempfile::NamedTempFile::new_in(self.scratch())?;
        write(file.as_file())?;
        file.as_file().sync_all()?;
        let parent = path.parent().unwrap_or(&self.0);
        fs::create_dir_all(parent)?;
        file.persist(path).map_err(io::Error::from)?;
        Ok(File::open(parent)?.sync_all()?)
    }
}

/// What a folder holds. One that does not exist holds nothing.
pub(super) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .or_else(ignore_missing)
}

pub(super) fn ignore_missing<T: Default>(error: io::Error) -> io::Result<T> {
    if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) }
}
