//! The store as a whole, and the state: one small database of all that is not a call.

use std::fs::{self, File, TryLockError};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

use arc_swap::ArcSwapOption;
use serde::de::DeserializeOwned;

use super::archive::Archive;
use super::change_log::{self, Appender, LatestAuthors};
use super::codec::{self, Changes, decode_entry, full_key, table_after};
use super::database::{copy_state, new_state, open_state};
use super::error::{Result, StoreError, or_failure};
use super::folder::DataFolder;
use super::jams::Database;
use super::migration;
use super::record::{State, required};
use super::tables::{Cursor, Secret, TABLES};
use super::writing::{self, Write};
use crate::model::Job;
use crate::sync::lock;

#[derive(Clone)]
pub struct Store {
    parts: Arc<Parts>,
    /// Whom the log of changes names for the writes through this handle.
    pub(super) author: Option<Job>,
}

struct Parts {
    folder: DataFolder,
    archive: Archive,
    /// None while it is opened again after a failed write.
    state: ArcSwapOption<Database>,
    is_failing: AtomicBool,
    batches: Mutex<()>,
    /// Writers share it. Whoever copies the whole state has it alone.
    writing: RwLock<()>,
    /// Held from a change's entry in the log until the change is made.
    logging: Mutex<LatestAuthors>,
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
        let is_current = migration::is_current(folder)?;
        folder.clear_scratch()?;
        let state = match fs::exists(folder.current_state())? {
            true => open_state(folder)?,
            false => new_state(folder, std::iter::empty())?,
        };
        if !is_current {
            state.write(migration::migrate)?;
            state.flush()?;
            migration::mark_current(folder)?;
        }
        let parts = Parts {
            folder: folder.clone(),
            archive: Archive::open(folder)?,
            state: ArcSwapOption::from_pointee(state),
            is_failing: AtomicBool::default(),
            batches: Mutex::default(),
            writing: RwLock::default(),
            logging: Mutex::default(),
            _lock: lock,
        };
        Ok(Self { parts: Arc::new(parts), author: None })
    }

    #[cfg(test)]
    pub fn temporary() -> (Self, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (Self::open(&DataFolder::new(folder.path()).unwrap()).unwrap(), folder)
    }

    #[cfg(test)]
    pub fn reopened(self) -> Self {
        let folder = self.folder().clone();
        self.flush().unwrap();
        drop(self);
        // sled's threads let go of its lock a little later.
        let mut tries = std::iter::repeat_with(|| Self::open(&folder));
        tries.find(|opened| !matches!(opened, Err(StoreError::Locked(_)))).unwrap().unwrap()
    }

    /// The same store, for a job that need not read its own changes again.
    pub fn written_by(&self, job: Job) -> Self {
        Self { parts: self.parts.clone(), author: Some(job) }
    }

    pub fn folder(&self) -> &DataFolder {
        &self.parts.folder
    }

    pub fn archive(&self) -> &Archive {
        &self.parts.archive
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

    /// Of each record in the table, the fields that `Part` has.
    pub fn parts_of<T: State, Part: DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = Result<Part>> + use<T, Part> {
        or_failure(self.state().map(|state| state.scan_prefix(full_key::<T>("")))).map(|entry| {
            let (key, value) = entry??;
            codec::parse(&key, &codec::json_of(&key, &value)?)
        })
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
        self.count_with_prefix::<T>("")
    }

    pub(super) fn count_with_prefix<T: State>(&self, prefix: &str) -> usize {
        self.state().map_or(0, |state| state.scan_prefix(full_key::<T>(prefix)).count())
    }

    pub fn put<T: State>(&self, record: &T) -> Result<()> {
        self.write(vec![Write::put(full_key::<T>(&record.key()), codec::encode(record))])
    }

    /// With the records of other tables that are parts of it.
    pub fn remove<T: State>(&self, key: impl AsRef<str>) -> Result<()> {
        self.remove_from(T::TABLE, key.as_ref())
    }

    /// The parts go first, so that none is left that no record names.
    pub(super) fn remove_from(&self, table: &str, key: &str) -> Result<()> {
        let id = key.rsplit('/').next().unwrap_or(key);
        for parts in TABLES.iter().filter(|it| it.is_part_of(table)) {
            let own_key = format!("{}/{id}", parts.name);
            for numbered in self.state()?.scan_prefix(format!("{own_key}/")).keys() {
                self.write(vec![Write::remove(numbered?.to_vec())])?;
            }
            self.write(vec![Write::remove(own_key)])?;
        }
        self.write(vec![Write::remove(format!("{table}/{key}"))])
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
        self.write(changes.entries.into_iter().map(|(key, value)| Write::put(key, value)).collect())
    }

    fn write(&self, writes: Vec<Write>) -> Result<()> {
        let _writing = self.parts.writing.read();
        let state = self.state()?;
        let mut authors = writes.iter().any(Write::is_logged).then(|| self.pause_log());
        let log = authors.as_mut().map(|authors| Appender::new(&state, self.author, authors));
        state.write(|state| writing::apply(state, writes, log))
    }

    /// While the result is held, each change that the log has is also in its table.
    pub(super) fn pause_log(&self) -> MutexGuard<'_, LatestAuthors> {
        lock(&self.parts.logging)
    }

    /// Runs `work` while nothing else writes to the state.
    pub(super) fn with_writes_paused<T>(&self, work: impl FnOnce(&sled::Db) -> Result<T>) -> Result<T> {
        let _alone = self.parts.writing.write();
        self.state()?.write(work)
    }

    pub fn flush(&self) -> Result<()> {
        self.state()?.flush()?;
        self.parts.archive.flush()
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
        let _alone = self.parts.writing.write();
        let state = self.state()?;
        // With no cursor, every stage will read everything, and the log needs only to go on from its last numbers.
        let entries: Box<dyn Iterator<Item = _> + Send> = match self.count::<Cursor>() {
            0 => Box::new(change_log::without_history(&state, TABLES.iter().map(|table| table.name))),
            _ => Box::new(state.iter()),
        };
        self.parts.state.store(Some(Arc::new(new_state(&self.parts.folder, entries)?)));
        Ok(())
    }

    /// After one failed write, sled refuses all others until it is opened again. This does that once the
    /// disk has room. As in a crash, what was not flushed is lost, so no job may run meanwhile.
    pub fn recover(&self) -> Result<()> {
        if !self.check_failing() {
            return Ok(());
        }
        if !self.parts.folder.has_room() {
            return Err(StoreError::Failing);
        }
        let _alone = self.parts.writing.write();
        if self.state().is_ok_and(|state| state.is_jammed()) {
            copy_state(&self.parts.folder)?;
        }
        self.parts.state.store(None);
        // A reader that is still at work holds the old database's lock, and the next try then succeeds.
        self.parts.state.store(Some(Arc::new(open_state(&self.parts.folder)?)));
        self.parts.is_failing.store(false, Ordering::Relaxed);
        tracing::info!("the store takes writes again");
        Ok(())
    }

    /// Whether writes fail. It waits for those that are on their way to the disk.
    pub fn check_failing(&self) -> bool {
        let is_failing = !self.state().is_ok_and(|state| state.flush().is_ok());
        self.parts.is_failing.store(is_failing, Ordering::Relaxed);
        is_failing
    }

    /// As it was last checked.
    pub fn is_failing(&self) -> bool {
        self.parts.is_failing.load(Ordering::Relaxed)
    }

    /// No batch is leased, finished or withdrawn by another while the result is held.
    pub fn hold_batches(&self) -> MutexGuard<'_, ()> {
        lock(&self.parts.batches)
    }

    pub(super) fn state(&self) -> Result<Arc<Database>> {
        self.parts.state.load_full().ok_or(StoreError::Failing)
    }
}

fn decoded<T: State>(entries: Result<sled::Iter>) -> impl DoubleEndedIterator<Item = Result<T>> {
    or_failure(entries).map(|entry| decode_entry(entry??))
}
