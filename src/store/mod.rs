//! The data folder. This is the only module that names sled.
//!
//! Every record lives in one tree, under `TABLE/KEY`, as zstd-compressed JSON. So any set of changes
//! commits together.

mod folder;
mod queries;
mod tables;

use std::ops::Bound;
use std::path::PathBuf;

pub use folder::DataFolder;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Raise it, with a migration, whenever a released build could misread what a newer one writes.
const FORMAT: &str = "1";
const FORMAT_KEY: &str = "format";
const CACHE_BYTES: u64 = 16 << 20;
const FLUSH_MILLISECONDS: u64 = 250;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another outrigger process holds {0}")]
    Locked(PathBuf),
    #[error(
        "{path} has format {found}, and this build reads format {FORMAT}; use the newer outrigger that wrote it"
    )]
    Format { path: PathBuf, found: String },
    #[error("the store failed")]
    Database(#[from] sled::Error),
    #[error("the stored record {key} is damaged")]
    Damaged { key: String, source: std::io::Error },
    #[error("there is no {kind} {key:?}")]
    Missing { kind: &'static str, key: String },
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// A kind of value with a table of its own.
pub trait Record: Serialize + DeserializeOwned {
    const TABLE: &'static str;

    fn key(&self) -> String;
}

#[derive(Clone)]
pub struct Store(sled::Db);

impl Store {
    pub fn open(folder: &DataFolder) -> Result<Self> {
        let path = folder.store();
        folder.create().map_err(sled::Error::Io)?;
        let config = sled::Config::new()
            .path(&path)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(Some(FLUSH_MILLISECONDS));
        let database = config.open().map_err(|error| match error {
            // sled gives this case no type of its own.
            sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock") => {
                StoreError::Locked(path.clone())
            }
            other => other.into(),
        })?;
        Self::check_format(database, path)
    }

    fn check_format(database: sled::Db, path: PathBuf) -> Result<Self> {
        match database.get(FORMAT_KEY)? {
            None => drop(database.insert(FORMAT_KEY, FORMAT)?),
            Some(found) if found == FORMAT => {}
            Some(found) => {
                return Err(StoreError::Format { path, found: String::from_utf8_lossy(&found).into() });
            }
        }
        Ok(Self(database))
    }

    #[cfg(test)]
    pub fn temporary() -> Self {
        Self(sled::Config::new().temporary(true).open().unwrap())
    }

    pub fn get<T: Record>(&self, key: impl AsRef<str>) -> Result<Option<T>> {
        let key = full_key::<T>(key.as_ref());
        self.0.get(&key)?.map(|value| decode(key.as_bytes(), &value)).transpose()
    }

    pub fn require<T: Record>(&self, key: impl AsRef<str>) -> Result<T> {
        self.get(&key)?.ok_or_else(|| StoreError::Missing { kind: T::TABLE, key: key.as_ref().into() })
    }

    /// The whole table, in the order of its keys.
    pub fn all<T: Record>(&self) -> impl DoubleEndedIterator<Item = Result<T>> + use<T> {
        self.with_prefix("")
    }

    pub fn with_prefix<T: Record>(
        &self,
        prefix: &str,
    ) -> impl DoubleEndedIterator<Item = Result<T>> + use<T> {
        records(self.0.scan_prefix(full_key::<T>(prefix)))
    }

    /// The records whose keys follow `key`.
    pub fn after<T: Record>(&self, key: &str) -> impl Iterator<Item = Result<T>> + use<T> {
        // '0' is the character after '/'.
        let table_end = format!("{}0", T::TABLE);
        records(self.0.range((Bound::Excluded(full_key::<T>(key)), Bound::Excluded(table_end))))
    }

    pub fn count<T: Record>(&self) -> usize {
        self.0.scan_prefix(full_key::<T>("")).count()
    }

    pub fn put<T: Record>(&self, record: &T) -> Result<()> {
        self.0.insert(full_key::<T>(&record.key()), encode(record))?;
        Ok(())
    }

    pub fn remove<T: Record>(&self, record: &T) -> Result<()> {
        self.0.remove(full_key::<T>(&record.key()))?;
        Ok(())
    }

    pub fn commit(&self, changes: Changes) -> Result<()> {
        Ok(self.0.apply_batch(changes.0)?)
    }

    pub fn flush(&self) -> Result<()> {
        self.0.flush()?;
        Ok(())
    }
}

/// Writes that happen together or not at all.
#[derive(Default)]
pub struct Changes(sled::Batch);

impl Changes {
    pub fn put<T: Record>(&mut self, record: &T) {
        self.0.insert(full_key::<T>(&record.key()).as_bytes(), encode(record));
    }

    pub fn remove<T: Record>(&mut self, record: &T) {
        self.0.remove(full_key::<T>(&record.key()).as_bytes());
    }
}

fn full_key<T: Record>(key: &str) -> String {
    format!("{}/{key}", T::TABLE)
}

fn records<T: Record>(entries: sled::Iter) -> impl DoubleEndedIterator<Item = Result<T>> {
    entries.map(|entry| entry.map_err(StoreError::from).and_then(|(key, value)| decode(&key, &value)))
}

fn encode(record: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(record).expect("our records are valid JSON");
    zstd::bulk::compress(&json, 1).expect("compressing in memory cannot fail")
}

fn decode<T: Record>(key: &[u8], value: &[u8]) -> Result<T> {
    let record = zstd::decode_all(value).and_then(|json| {
        // A record nests a few levels deeper than the input it holds, whose depth was limited.
        let mut reader = serde_json::Deserializer::from_slice(&json);
        reader.disable_recursion_limit();
        Ok(T::deserialize(&mut reader)?)
    });
    record.map_err(|source| StoreError::Damaged { key: String::from_utf8_lossy(key).into(), source })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::model::{Side, Split};

    #[test]
    fn a_table_behaves_like_a_sorted_map() {
        let (store, mut expected) = (Store::temporary(), BTreeMap::new());
        for neighbour in ["side", "side.", "side0", "sides/a"] {
            store.0.insert(neighbour, "not ours").unwrap();
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let key: String =
                (0..random.usize(1..4)).map(|_| ['a', '/', '\0', '🦀'][random.usize(..4)]).collect();
            let side =
                Side { split_key: key.clone(), split: [Split::Train, Split::HeldOut][random.usize(..2)] };
            if random.bool() {
                store.put(&side).unwrap();
                expected.insert(key.clone(), side.split);
            } else {
                store.remove(&side).unwrap();
                expected.remove(&key);
            }
            assert_eq!(store.get::<Side>(&key).unwrap().map(|side| side.split), expected.get(&key).copied());
            assert_eq!(store.count::<Side>(), expected.len());
            let later: Vec<_> = store.after::<Side>(&key).map(|side| side.unwrap().split_key).collect();
            assert_eq!(later, expected.keys().filter(|other| **other > key).cloned().collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let Store(database) = Store::check_format(Store::temporary().0, "data".into()).unwrap();
        assert_eq!(database.insert(FORMAT_KEY, "2").unwrap().unwrap(), FORMAT);
        let error = Store::check_format(database, "data".into()).err().unwrap();
        assert!(error.to_string().starts_with("data has format 2"));
    }
}
