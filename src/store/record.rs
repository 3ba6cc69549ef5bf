//! The kinds of value that are stored.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Result, StoreError};

/// A kind of value with a table of its own.
pub trait Record: Serialize + DeserializeOwned {
    const TABLE: &'static str;

    fn key(&self) -> String;
}

/// A record of the state.
pub trait State: Record {}

/// A record of the archive.
pub trait Archived: Record {}

pub(super) fn required<T: Record>(record: Option<T>, key: &str) -> Result<T> {
    record.ok_or_else(|| StoreError::Missing { kind: T::TABLE, key: key.into() })
}
