//! The calls of one stretch of time, until they are sealed into a segment.
//!
//! They are read from memory, and kept safe in a sled database of their own. It gets them in groups,
//! each one value under the next number: a sled batch for every call costs a disk write for every call.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use chrono::TimeDelta;

use super::codec::{Changes, Entries, Entry, full_key, pack, unpack};
use super::database::open_database;
use super::error::{Result, StoreError};
use super::jams::Database;
use crate::model::{Episode, Time};
use crate::sync::lock;

/// The table that logs which episodes were written.
pub(super) const WRITTEN: &str = "written";
const FULL_BYTES: usize = 8 << 20;
/// What an entry takes in memory besides its key and value.
const ENTRY_BYTES: usize = 100;
/// sled writes a page's values again once it has about ten, so a busy span is kept to fewer groups than that.
const GROUP_BYTES: usize = 1 << 20;
const LONGEST: TimeDelta = TimeDelta::hours(6);
/// The database is only read when the span is opened.
const CACHE_BYTES: u64 = 256 << 10;

pub struct Span {
    pub(super) path: PathBuf,
    database: Database,
    content: Mutex<Content>,
}

#[derive(Default)]
struct Content {
    entries: BTreeMap<Bytes, Bytes>,
    bytes: usize,
    /// Packed entries that the database does not have yet.
    group: Vec<u8>,
    groups: u64,
    /// A sled database that has failed once, as on a full disk, fails for good. What is in memory can still be sealed.
    has_failed: bool,
}

impl Content {
    fn insert(&mut self, (key, value): Entry) {
        self.bytes += key.len() + value.len() + ENTRY_BYTES;
        self.entries.insert(key, value);
    }
}

impl Span {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let database = open_database(path, CACHE_BYTES)?;
        let mut content = Content::default();
        for group in database.iter().values() {
            let entries = unpack(Bytes::copy_from_slice(&group?));
            let entries =
                entries.map_err(|source| StoreError::Damaged { what: path.display().to_string(), source })?;
            entries.into_iter().for_each(|entry| content.insert(entry));
            content.groups += 1;
        }
        Ok(Self { path: path.into(), database, content: content.into() })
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

    /// The changes are in one group, so a crash keeps all of them or none.
    pub(super) fn commit(&self, changes: Changes) {
        let mut content = lock(&self.content);
        let number = content.entries.len() as u64;
        let episodes = full_key::<Episode>("");
        let ids = changes.entries.iter().filter_map(|(key, _)| key.strip_prefix(episodes.as_bytes()));
        let log_entry =
            |id| ([written_from(number).as_bytes(), id].concat().into(), Bytes::from_static(b"{}"));
        let log: Vec<Entry> = ids.map(log_entry).collect();
        for entry in changes.entries.into_iter().chain(log) {
            pack(&entry, &mut content.group);
            content.insert(entry);
        }
        if content.group.len() >= GROUP_BYTES {
            self.write_group(&mut content);
        }
    }

    /// Hands the last group to sled, which syncs it by itself within a moment.
    pub(super) fn settle(&self) {
        self.write_group(&mut lock(&self.content));
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.settle();
        self.database.flush().inspect_err(|_| lock(&self.content).has_failed = true)
    }

    fn write_group(&self, content: &mut Content) {
        if !content.group.is_empty() && !content.has_failed {
            let insert = |sled: &sled::Db| Ok(sled.insert(content.groups.to_be_bytes(), &content.group[..])?);
            content.has_failed = self.database.write(insert).is_err();
            content.groups += 1;
        }
        content.group.clear();
        content.group.shrink_to(GROUP_BYTES + GROUP_BYTES / 4);
    }

    /// Each later entry in the log of written episodes has this number or a higher one.
    pub(super) fn next_number(&self) -> u64 {
        lock(&self.content).entries.len() as u64
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.content).entries.is_empty()
    }

    pub(super) fn has_failed(&self) -> bool {
        lock(&self.content).has_failed
    }

    pub(super) fn is_full(&self) -> bool {
        lock(&self.content).bytes >= FULL_BYTES
    }

    pub(super) fn is_older_than(&self, age: TimeDelta, now: Time) -> bool {
        started_at(&self.path).is_none_or(|start| now - start >= age.min(LONGEST))
    }

    pub(super) fn bytes_on_disk(&self) -> u64 {
        self.database.size_on_disk().unwrap_or(0)
    }

    pub(super) fn get(&self, key: &str) -> Option<Bytes> {
        lock(&self.content).entries.get(key.as_bytes()).cloned()
    }

    /// It takes the lock for one entry at a time, so a slow reader holds up no writer.
    pub(super) fn range(self: Arc<Self>, keys: Range<String>) -> Entries {
        let mut start = Bound::Included(Bytes::from(keys.start));
        let end = Bytes::from(keys.end);
        Box::new(std::iter::from_fn(move || {
            let content = lock(&self.content);
            let (key, value) = content
                .entries
                .range((start.clone(), Bound::Unbounded))
                .next()
                .filter(|(key, _)| **key < end)?;
            start = Bound::Excluded(key.clone());
            Some(Ok((key.clone(), value.clone())))
        }))
    }
}

/// Each layer has a log of the episodes that were written in it. An entry's key is this, then an episode's id.
pub(super) fn written_from(number: u64) -> String {
    format!("{WRITTEN}/{number:020}/")
}

pub(super) fn started_at(path: &Path) -> Option<Time> {
    Time::from_timestamp_millis(path.file_name()?.to_str()?.split('-').next()?.parse().ok()?)
}
