//! Opens sled's databases, and keeps one of them as the current state.

use std::fs::{self, File};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use super::error::{Result, StoreError};
use super::folder::{self, DataFolder};
use super::jams::Database;
use crate::sync::lock;

const STATE_CACHE_BYTES: u64 = 8 << 20;

/// Threads whose runs are short write to the same nodes of sled's tree, and undo each other's work.
const RUN_BYTES: usize = 2 << 20;
const MOST_THREADS: usize = 4;

const FLUSH_MILLISECONDS: u64 = 250;

type Pair = (sled::IVec, sled::IVec);

pub(super) fn open_database(path: &Path, cache_bytes: u64) -> Result<Database> {
    remove_unfinished_files(path)?;
    let config =
        sled::Config::new().path(path).cache_capacity(cache_bytes).flush_every_ms(Some(FLUSH_MILLISECONDS));
    config.open().map(Database::new).map_err(|error| match error {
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

/// sled writes two files as it opens, and takes either for damage if a kill has cut it short. Neither is the only
/// copy of anything: a snapshot is made from the log, and the settings are written before there is a log.
fn remove_unfinished_files(database: &Path) -> std::io::Result<()> {
    let has_log = fs::exists(database.join("db"))?;
    let is_unfinished = |file: &PathBuf| {
        file.extension().is_some_and(|it| it == "generating") || !has_log && file.ends_with("conf")
    };
    folder::entries(database)?.into_iter().filter(is_unfinished).try_for_each(fs::remove_file)
}

fn current_state(folder: &DataFolder) -> Result<PathBuf> {
    Ok(folder.states().join(fs::read_to_string(folder.current_state())?.trim()))
}

pub(super) fn open_state(folder: &DataFolder) -> Result<Database> {
    let current = current_state(folder)?;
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
    entries: impl Iterator<Item = sled::Result<Pair>> + Send,
) -> Result<Database> {
    let name = uuid::Uuid::now_v7().simple().to_string();
    let path = folder.states().join(&name);
    let state = open_database(&path, STATE_CACHE_BYTES)?;
    state.write(|state| fill(state, entries))?;
    state.flush()?;
    // sled keeps large values in files of their own, and does not sync those.
    for blob in fs::read_dir(path.join("blobs"))? {
        File::open(blob?.path()).and_then(|blob| blob.sync_all()).or_else(folder::ignore_missing)?;
    }
    folder.replace(&folder.current_state(), name.as_bytes())?;
    remove_other_states(folder, &path)?;
    Ok(state)
}

/// Makes a copy of the current state's files current. A jammed database never lets go of its own.
pub(super) fn copy_state(folder: &DataFolder) -> Result<()> {
    let old = current_state(folder)?;
    // A copy that the disk had no room for.
    remove_other_states(folder, &old)?;
    let name = uuid::Uuid::now_v7().simple().to_string();
    let new = folder.states().join(&name);
    for part in ["", "blobs"] {
        fs::create_dir(new.join(part))?;
        for file in folder::entries(&old.join(part))?.into_iter().filter(|path| path.is_file()) {
            let copy = new.join(part).join(file.file_name().unwrap_or_default());
            fs::copy(file, &copy)?;
            File::open(copy)?.sync_all()?;
        }
    }
    Ok(folder.replace(&folder.current_state(), name.as_bytes())?)
}

/// An insert costs sled far more than a read, so several threads each take a run of neighbouring keys at a time.
fn fill(state: &sled::Db, entries: impl Iterator<Item = sled::Result<Pair>> + Send) -> Result<()> {
    let entries = Mutex::new(entries.fuse());
    let share = || loop {
        let run = next_run(&mut *lock(&entries))?;
        if run.is_empty() {
            return Ok(());
        }
        run.into_iter().try_for_each(|(key, value)| state.insert(key, value).map(drop))?;
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| thread::Builder::new().spawn_scoped(scope, share)));
        let own: Result<()> = share();
        others
            .into_iter()
            .try_for_each(|other| other?.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .and(own)
    })
}

fn next_run(entries: impl Iterator<Item = sled::Result<Pair>>) -> sled::Result<Vec<Pair>> {
    let (mut run, mut bytes) = (Vec::new(), 0);
    for entry in entries {
        let (key, value) = entry?;
        bytes += key.len() + value.len();
        run.push((key, value));
        if bytes >= RUN_BYTES {
            break;
        }
    }
    Ok(run)
}

fn remove_other_states(folder: &DataFolder, current: &Path) -> Result<()> {
    let mut others =
        folder::entries(&folder.states())?.into_iter().filter(|path| path.is_dir() && path != current);
    Ok(others.try_for_each(fs::remove_dir_all)?)
}
