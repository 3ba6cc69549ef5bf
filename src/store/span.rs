//! The calls of one stretch of time, in a sled database of their own until they are sealed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use chrono::TimeDelta;

use super::codec::full_key;
use super::segment::Entries;
use super::{Archived, Changes, Result, open_database};
use crate::model::Time;

/// sled's memory and its time to open both grow with the database, so it is kept small.
const FULL_BYTES: usize = 16 << 20;
const LONGEST: TimeDelta = TimeDelta::hours(6);
const CACHE_BYTES: u64 = 4 << 20;

pub struct Span {
    pub(super) path: PathBuf,
    database: sled::Db,
    bytes: AtomicUsize,
}

impl Span {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let database = open_database(path, CACHE_BYTES)?;
        let bytes = if database.is_empty() { 0 } else { database.size_on_disk()? as usize };
        Ok(Self { path: path.into(), database, bytes: bytes.into() })
    }

    /// A name that sorts after `last`, even if the clock has gone back, and is unique across machines.
    pub(super) fn name_after(last: Option<&Path>) -> String {
        let earliest = last.and_then(started_at).map_or(0, |time| time.timestamp_millis() + 1);
        format!(
            "{:015}-{}",
            chrono::Utc::now().timestamp_millis().max(earliest),
            uuid::Uuid::new_v4().simple()
        )
    }

    pub fn holds<T: Archived>(&self, key: impl AsRef<str>) -> Result<bool> {
        Ok(self.database.contains_key(full_key::<T>(key.as_ref()))?)
    }

    pub(super) fn commit(&self, changes: Changes) -> Result<()> {
        self.bytes.fetch_add(changes.bytes, Relaxed);
        // A span that has failed once, as on a full disk, fails for good.
        self.database.apply_batch(changes.batch).inspect_err(|_| self.bytes.store(FULL_BYTES, Relaxed))?;
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.load(Relaxed) == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes.load(Relaxed) >= FULL_BYTES
    }

    pub(super) fn is_older_than(&self, age: TimeDelta) -> bool {
        started_at(&self.path).is_none_or(|start| chrono::Utc::now() - start >= age.min(LONGEST))
    }

    pub(super) fn bytes_on_disk(&self) -> u64 {
        self.database.size_on_disk().unwrap_or(0)
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.database.get(key)?.map(Bytes::from_owner))
    }

    pub(super) fn range(&self, keys: Range<String>) -> Entries {
        entries(self.database.range(keys))
    }

    pub(super) fn entries(&self) -> Entries {
        entries(self.database.iter())
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.database.flush()?;
        Ok(())
    }
}

pub(super) fn entries(entries: sled::Iter) -> Entries {
    Box::new(
        entries
            .map(|entry| Ok(entry.map(|(key, value)| (Bytes::from_owner(key), Bytes::from_owner(value)))?)),
    )
}

fn started_at(path: &Path) -> Option<Time> {
    Time::from_timestamp_millis(path.file_name()?.to_str()?.split('-').next()?.parse().ok()?)
}
