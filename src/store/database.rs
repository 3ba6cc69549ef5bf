//! Opens sled's databases, and keeps one of them as the current state.

use std::fs::{self, File};
use std::path::Path;

use super::error::{Result, StoreError};
use super::folder::{self, DataFolder};

const STATE_CACHE_BYTES: u64 = 8 << 20;

const FLUSH_MILLISECONDS: u64 = 250;

pub(super) fn open_database(path: &Path, cache_bytes: u64) -> Result<sled::Db> {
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

pub(super) fn open_state(folder: &DataFolder) -> Result<sled::Db> {
    let current = folder.states().join(fs::read_to_string(folder.current_state())?.trim());
    // sled would make an empty database here, and the real one would then be cleared away.
    fs::metadata(current.join("db"))
        .map_err(|source| StoreError::Damaged { what: folder.states().display().to_string(), source })?;
    let state = open_database(&current, STATE_CACHE_BYTES)?;
    remove_other_states(folder, &current)?;
    Ok(state)
}

/// Makes a database of these entries the current state. A crash leaves the old one current.
pub(super) fn new_state(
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
