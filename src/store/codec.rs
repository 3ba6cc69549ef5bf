//! A record is stored under `TABLE/KEY`, as JSON that is zstd-compressed unless it is short.

use std::cell::RefCell;
use std::ops::Range;

use serde::Serialize;

use super::{Record, Result, StoreError};

const COMPRESS_FROM_BYTES: usize = 1024;

thread_local! {
    /// Making one costs more than compressing a call does.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::new(zstd::bulk::Compressor::new(1).expect("level 1 exists"));
}

/// Writes that happen together or not at all.
#[derive(Default)]
pub struct Changes {
    pub(super) batch: sled::Batch,
    pub(super) bytes: usize,
}

impl Changes {
    pub fn put<T: Record>(&mut self, record: &T) {
        let (key, value) = (full_key::<T>(&record.key()), encode(record));
        self.bytes += key.len() + value.len();
        self.batch.insert(key.as_bytes(), value);
    }
}

pub fn full_key<T: Record>(key: &str) -> String {
    [T::TABLE, "/", key].concat()
}

/// The keys of a table that follow `key`.
pub fn table_after<T: Record>(key: &str) -> Range<String> {
    // '0' is the character after '/'.
    full_key::<T>(key) + "\0"..format!("{}0", T::TABLE)
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(record).expect("our records are valid JSON");
    if json.len() < COMPRESS_FROM_BYTES {
        return json;
    }
    COMPRESSOR
        .with_borrow_mut(|compressor| compressor.compress(&json))
        .expect("compressing in memory cannot fail")
}

pub fn decode<T: Record>(key: &[u8], value: &[u8]) -> Result<T> {
    let parse = |json: &[u8]| {
        // A record nests a few levels deeper than the input it holds, whose depth was limited.
        let mut reader = serde_json::Deserializer::from_slice(json);
        reader.disable_recursion_limit();
        Ok(T::deserialize(&mut reader)?)
    };
    let record = if value.starts_with(b"{") {
        parse(value)
    } else {
        zstd::decode_all(value).and_then(|json| parse(&json))
    };
    record.map_err(|source| StoreError::Damaged {
        what: format!("the record {}", String::from_utf8_lossy(key)),
        source,
    })
}

pub fn decode_entry<T: Record>((key, value): (impl AsRef<[u8]>, impl AsRef<[u8]>)) -> Result<T> {
    decode(key.as_ref(), value.as_ref())
}
