//! The data folder. This is the only module that names sled.
//!
//! Calls and episodes are in the [`Archive`]. All that is derived from them, and the rest, is in one
//! small database: the state.

mod archive;
mod backup;
mod codec;
mod components;
mod conversations;
mod erasures;
mod folder;
mod journal;
mod queries;
mod removal;
mod segment;
mod shipping;
mod span;
mod tables;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use arc_swap::ArcSwapOption;
pub use archive::{Archive, Limits};
pub use backup::{Backup, Restored};
pub use codec::Changes;
use codec::{decode_entry, full_key, table_after};
pub use folder::DataFolder;
pub use journal::JournalWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use span::Span;
use tables::Secret;

/// Raise it, with a migration, whenever a released build could misread what a newer one writes.
const FORMAT: &str = "1";
const STATE_CACHE_BYTES: u64 = 8 << 20;
const FLUSH_MILLISECONDS: u64 = 250;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another outrigger process holds {0}")]
    Locked(PathBuf),
    #[error(
        "{path} has format {found:?}, and this build reads format {FORMAT}; use the newer outrigger that wrote it"
    )]
    Format { path: PathBuf, found: String },
    #[error("the store failed")]
    Database(#[from] sled::Error),
    #[error("the store failed")]
    Disk(#[from] std::io::Error),
    #[error("{what} is damaged; restore it from a backup, or move it away to go on without it")]
    Damaged { what: String, source: std::io::Error },
    #[error("this is not a whole backup made by `outrigger backup`, so nothing was restored")]
    NotABackup(#[source] std::io::Error),
    #[error("the store cannot be written; make room on its disk, and it goes on by itself")]
    Failing,
    #[error("there is no {kind} {key:?}")]
    Missing { kind: &'static str, key: String },
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// A kind of value with a table of its own.
pub trait Record: Serialize + DeserializeOwned {
    const TABLE: &'static str;

    fn key(&self) -> String;
}

/// A record of the state.
pub trait State: Record {}

/// A record of the archive.
pub trait Archived: Record {}

#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    folder: DataFolder,
    archive: Archive,
    /// None while it is opened again after a failed write.
    state: ArcSwapOption<sled::Db>,
    is_failing: AtomicBool,
    batches: Mutex<()>,
    /// Writers share it. Whoever copies the whole state has it alone.
    writing: RwLock<()>,
    _lock: File,
}

impl Store {
    pub fn open(folder: &DataFolder) -> Result<Self> {
        folder.create()?;
        let lock = File::create(folder.lock())?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked(folder.path().into()),
            TryLockError::Error(error) => error.into(),
        })?;
        if !fs::exists(folder.format())? {
            folder.replace(&folder.format(), FORMAT.as_bytes())?;
        }
        check_format(&folder.format())?;
        folder.clear_scratch()?;
        let state = match fs::exists(folder.current_state())? {
            true => open_state(folder)?,
            false => new_state(folder, std::iter::empty())?,
        };
        let (archive, state) = (Archive::open(folder)?, ArcSwapOption::from_pointee(state));
        Ok(Self(Arc::new(Parts {
            folder: folder.clone(),
            archive,
            state,
            is_failing: AtomicBool::default(),
            batches: Mutex::default(),
            writing: RwLock::default(),
            _lock: lock,
        })))
    }

    #[cfg(test)]
    pub fn temporary() -> (Self, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (Self::open(&DataFolder::new(folder.path()).unwrap()).unwrap(), folder)
    }

    pub fn folder(&self) -> &DataFolder {
        &self.0.folder
    }

    pub fn archive(&self) -> &Archive {
        &self.0.archive
    }

    pub fn get<T: State>(&self, key: impl AsRef<str>) -> Result<Option<T>> {
        let key = full_key::<T>(key.as_ref());
        self.state()?.get(&key)?.map(|value| codec::decode(key.as_bytes(), &value)).transpose()
    }

    pub fn require<T: State>(&self, key: impl AsRef<str>) -> Result<T> {
        required(self.get(&key)?, key.as_ref())
    }

    /// The whole table, in the order of its keys.
    pub fn all<T: State>(&self) -> impl DoubleEndedIterator<Item = Result<T>> + use<T> {
        self.with_prefix("")
    }

    pub fn with_prefix<T: State>(&self, prefix: &str) -> impl DoubleEndedIterator<Item = Result<T>> + use<T> {
        decoded(self.state().map(|state| state.scan_prefix(full_key::<T>(prefix))))
    }

    /// The records whose keys follow `key`.
    pub fn after<T: State>(&self, key: &str) -> impl Iterator<Item = Result<T>> + use<T> {
        decoded(self.state().map(|state| state.range(table_after::<T>(key))))
    }

    /// The records whose keys come before `key`, last first.
    pub fn before<T: State>(&self, key: &str) -> impl Iterator<Item = Result<T>> + use<T> {
        decoded(self.state().map(|state| state.range(full_key::<T>("")..full_key::<T>(key)))).rev()
    }

    pub fn count<T: State>(&self) -> usize {
        self.state().map_or(0, |state| state.scan_prefix(full_key::<T>("")).count())
    }

    pub fn put<T: State>(&self, record: &T) -> Result<()> {
        let _writing = self.0.writing.read();
        self.state()?.insert(full_key::<T>(&record.key()), &codec::encode(record)[..])?;
        Ok(())
    }

    pub fn remove<T: State>(&self, key: impl AsRef<str>) -> Result<()> {
        let _writing = self.0.writing.read();
        self.state()?.remove(full_key::<T>(key.as_ref()))?;
        Ok(())
    }

    /// Gives how many it removed.
    pub fn remove_if<T: State>(&self, mut is_unwanted: impl FnMut(&T) -> Result<bool>) -> Result<usize> {
        let mut removed = 0;
        for record in self.all::<T>() {
            let record = record?;
            if is_unwanted(&record)? {
                self.remove::<T>(record.key())?;
                removed += 1;
            }
        }
        Ok(removed)
    }

    pub fn commit(&self, changes: Changes) -> Result<()> {
        let _writing = self.0.writing.read();
        let mut batch = sled::Batch::default();
        changes.entries.iter().for_each(|(key, value)| batch.insert(&key[..], &value[..]));
        Ok(self.state()?.apply_batch(batch)?)
    }

    pub fn flush(&self) -> Result<()> {
        self.state()?.flush()?;
        self.0.archive.flush()
    }

    /// A random value that is made at first need, and then stays with the store and its backups.
    pub fn secret(&self, name: &str) -> Result<String> {
        let new = || Secret { name: name.into(), value: uuid::Uuid::new_v4().simple().to_string() };
        let secret = self.get(name)?.unwrap_or_else(new);
        self.put(&secret)?;
        self.flush().map(|()| secret.value)
    }

    /// Copies the state into new files and deletes the old, in which sled keeps removed values.
    pub fn scrub(&self) -> Result<()> {
        let _alone = self.0.writing.write();
        self.0.state.store(Some(Arc::new(new_state(&self.0.folder, self.state()?.iter())?)));
        Ok(())
    }

    /// After one failed write, sled refuses all others until it is opened again. This does that once the
    /// disk has room. As in a crash, what was not flushed is lost, so no job may run meanwhile.
    pub fn recover(&self) -> Result<()> {
        if !self.check_failing() {
            return Ok(());
        }
        if !self.0.folder.has_room() {
            return Err(StoreError::Failing);
        }
        let _alone = self.0.writing.write();
        self.0.state.store(None);
        // A reader that is still at work holds the old database's lock, and the next try then succeeds.
        self.0.state.store(Some(Arc::new(open_state(&self.0.folder)?)));
        self.0.is_failing.store(false, Ordering::Relaxed);
        tracing::info!("the store takes writes again");
        Ok(())
    }

    /// Whether writes fail. It waits for those that are on their way to the disk.
    pub fn check_failing(&self) -> bool {
        let is_failing = !self.state().is_ok_and(|state| state.flush().is_ok());
        self.0.is_failing.store(is_failing, Ordering::Relaxed);
        is_failing
    }

    /// As it was last checked.
    pub fn is_failing(&self) -> bool {
        self.0.is_failing.load(Ordering::Relaxed)
    }

    /// No batch is leased, finished or withdrawn by another while the result is held.
    pub fn hold_batches(&self) -> MutexGuard<'_, ()> {
        lock(&self.0.batches)
    }

    fn state(&self) -> Result<Arc<sled::Db>> {
        self.0.state.load_full().ok_or(StoreError::Failing)
    }
}

fn decoded<T: State>(entries: Result<sled::Iter>) -> impl DoubleEndedIterator<Item = Result<T>> {
    let (entries, failure) = match entries {
        Ok(entries) => (Some(entries), None),
        Err(error) => (None, Some(Err(error))),
    };
    entries.into_iter().flatten().map(|entry| decode_entry(entry?)).chain(failure)
}

/// What our locks guard is whole after each step, so a panic elsewhere does not spoil it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn required<T: Record>(record: Option<T>, key: &str) -> Result<T> {
    record.ok_or_else(|| StoreError::Missing { kind: T::TABLE, key: key.into() })
}

fn check_format(path: &Path) -> Result<()> {
    match fs::read_to_string(path)?.trim() {
        FORMAT => Ok(()),
        found => Err(StoreError::Format { path: path.into(), found: found.into() }),
    }
}

fn open_database(path: &Path, cache_bytes: u64) -> Result<sled::Db> {
    let config =
        sled::Config::new().path(path).cache_capacity(cache_bytes).flush_every_ms(Some(FLUSH_MILLISECONDS));
    config.open().map_err(|error| match error {
        // A process that is exiting can let go of our lock before sled's. sled gives this no type of its own.
        sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock") => {
            StoreError::Locked(path.into())
        }
        sled::Error::Io(cause) => cause.into(),
        other => {
            StoreError::Damaged { what: path.display().to_string(), source: std::io::Error::other(other) }
        }
    })
}

fn open_state(folder: &DataFolder) -> Result<sled::Db> {
    let current = folder.states().join(fs::read_to_string(folder.current_state())?.trim());
    // sled would make an empty database here, and the real one would then be cleared away.
    fs::metadata(current.join("db"))
        .map_err(|source| StoreError::Damaged { what: folder.states().display().to_string(), source })?;
    let state = open_database(&current, STATE_CACHE_BYTES)?;
    remove_other_states(folder, &current)?;
    Ok(state)
}

/// Makes a database of these entries the current state. A crash leaves the old one current.
fn new_state(
    folder: &DataFolder,
    entries: impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>>,
) -> Result<sled::Db> {
    let name = uuid::Uuid::now_v7().simple().to_string();
    let path = folder.states().join(&name);
    let state = open_database(&path, STATE_CACHE_BYTES)?;
    for entry in entries {
        let (key, value) = entry?;
        state.insert(key, value)?;
    }
    state.flush()?;
    // sled keeps large values in files of their own, and does not sync those.
    for blob in fs::read_dir(path.join("blobs"))? {
        File::open(blob?.path()).and_then(|blob| blob.sync_all()).or_else(folder::ignore_missing)?;
    }
    folder.replace(&folder.current_state(), name.as_bytes())?;
    remove_other_states(folder, &path)?;
    Ok(state)
}

fn remove_other_states(folder: &DataFolder, current: &Path) -> Result<()> {
    let mut others =
        folder::entries(&folder.states())?.into_iter().filter(|path| path.is_dir() && path != current);
    Ok(others.try_for_each(fs::remove_dir_all)?)
}

#[cfg(test)]
mod tests;
