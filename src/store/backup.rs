//! A backup is a tar file of `format`, the state as one segment, the archive's segments, the
//! checkpoints' files, the plugins' components and the routing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Component, Path};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::codec::full_key;
use super::error::{Result, StoreError};
use super::folder::DataFolder;
use super::layers::merged;
use super::segment::Segment;
use super::span::WRITTEN;
use super::state::Store;
use super::tables::{Cursor, table_of};
use super::{change_log, folder, index, migration};
use crate::model::Time;

const STATE_FILE: &str = "state.segment";

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Restored {
    pub segments: usize,
    pub records: usize,
}

/// A backup that was unpacked and checked. Its files are removed when it is dropped.
pub struct Backup {
    pub folder: DataFolder,
    state: Arc<Segment>,
    _guard: tempfile::TempDir,
}

impl Backup {
    pub fn made_at(&self) -> Time {
        self.state.sealed_at()
    }
}

impl Store {
    /// A folder that is removed with the first value.
    pub fn scratch_folder(&self) -> Result<(tempfile::TempDir, DataFolder)> {
        let guard = tempfile::tempdir_in(self.folder().scratch())?;
        let folder = DataFolder::new(guard.path())?;
        Ok((guard, folder))
    }

    /// Gives a nameless file that holds everything written so far. Recording goes on meanwhile.
    pub fn back_up(&self) -> Result<File> {
        let folder = self.folder();
        let mut state = tempfile::tempfile_in(folder.scratch())?;
        self.with_writes_paused(|database| {
            let entry = |(key, value)| (Bytes::from_owner(key), Bytes::from_owner(value));
            let records =
                database.iter().filter(|pair| !pair.as_ref().is_ok_and(|(key, _)| is_bookkeeping(key)));
            Segment::write(&state, chrono::Utc::now(), records.map(|pair| Ok(entry(pair?))))
        })?;
        state.rewind()?;
        let mut backup = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(folder.scratch())?));
        let mut append = |path: &Path| {
            backup.append_path_with_name(path, path.strip_prefix(folder.path()).unwrap_or(path))
        };
        append(&folder.format())?;
        append(&folder.routing()).or_else(folder::ignore_missing)?;
        for checkpoint in folder::entries(&folder.checkpoints())? {
            folder::entries(&checkpoint)?.iter().try_for_each(|file| append(file))?;
        }
        folder::entries(&folder.components())?
            .iter()
            .try_for_each(|file| append(file).or_else(folder::ignore_missing))?;
        self.archive().with_all_sealed(|segments| {
            Ok(segments.iter().try_for_each(|segment| append(&segment.path))?)
        })?;
        // Last, so that a backup that was cut short is seen to be.
        backup.append_file(STATE_FILE, &mut state)?;
        let mut file = backup.into_inner()?;
        file.flush()?;
        let mut file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.rewind()?;
        Ok(file)
    }

    pub fn unpack(&self, backup: impl Read) -> Result<Backup> {
        let (_guard, unpacked) = self.scratch_folder()?;
        let state = unpack(backup, &unpacked).map_err(|error| match error {
            StoreError::Disk(source) | StoreError::Damaged { source, .. }
                if source.kind() != io::ErrorKind::StorageFull =>
            {
                StoreError::NotABackup(source)
            }
            other => other,
        })?;

        Ok(Backup { folder: unpacked, state, _guard })
    }

    /// Adds what the backup has and the store lacks, and changes nothing that is here.
    pub fn restore(&self, backup: Backup) -> Result<Restored> {
        let folder = self.folder();
        let unpacked = &backup.folder;
        let mut restored = Restored::default();
        // What is restored is in no log of changes.
        self.reset_cursors()?;
        for checkpoint in folder::entries(&unpacked.checkpoints())? {
            let place = folder.checkpoints().join(checkpoint.file_name().unwrap_or_default());
            if !fs::exists(&place)? {
                fs::create_dir_all(folder.checkpoints())?;
                fs::rename(checkpoint, place)?;
            }
        }
        for component in folder::entries(&unpacked.components())? {
            self.keep_component(&fs::read(component)?)?;
        }
        self.archive().with_all_sealed(|_| {
            for path in folder::entries(&unpacked.segments())? {
                let segment = Arc::new(Segment::open(&path)?);
                let place = folder.segments().join(path.file_name().unwrap_or_default());
                let own = fs::exists(&place)?.then(|| Segment::open(&place)).transpose()?;
                if own.as_ref().map_or(Ok(true), |own| was_trimmed_of_more(own, &segment))? {
                    let both = own.map(Arc::new).into_iter().chain([segment.clone()]).map(Segment::entries);
                    self.archive().write_segment(&place, segment.sealed_at(), merged(both.collect()))?;
                    restored.segments += 1;
                }
                fs::remove_file(path)?;
            }
            Ok(())
        })?;
        self.archive().with_expired(|expired| expired.names.clear());

        self.with_writes_paused(|state| {
            for entry in backup.state.entries() {
                let (key, value) = entry?;
                // First, so that a restore which is cut short leaves no record outside the indexes.
                if let Some(table) = table_of(&key).filter(|_| !matches!(state.contains_key(&key), Ok(true)))
                {
                    for index_key in table.index_keys(&key, &value)? {
                        state.insert(index_key, &[])?;
                    }
                }
                let added = state.compare_and_swap(key, None::<&[u8]>, Some(&value[..]))?;
                restored.records += usize::from(added.is_ok());
            }
            migration::migrate(state)
        })?;
        self.flush()?;
        Ok(restored)
    }
}

/// Whether retention has taken from `own` something that the other copy still has. It leaves of a segment what newer
/// ones have borrowed, and never its log.
fn was_trimmed_of_more(own: &Segment, other: &Arc<Segment>) -> Result<bool> {
    if own.count(WRITTEN) == 0 {
        for entry in other.clone().entries() {
            if own.get(&String::from_utf8_lossy(&entry?.0))?.is_none() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Unpacks plain files only, checks every segment, and gives the state.
fn unpack(backup: impl Read, into: &DataFolder) -> Result<Arc<Segment>> {
    for entry in tar::Archive::new(backup).entries()? {
        let mut entry = entry?;
        let is_inside = entry.path()?.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_inside || !entry.header().entry_type().is_file() {
            return Err(io::Error::other("it holds more than plain files").into());
        }
        entry.unpack_in(into.path())?;
    }
    migration::read_format(&into.format())?;
    let checked = |path: &Path| {
        let segment = Arc::new(Segment::open(path)?);
        segment.clone().entries().try_for_each(|entry| entry.map(drop)).map(|()| segment)
    };
    folder::entries(&into.segments())?.iter().try_for_each(|path| checked(path).map(drop))?;
    checked(&into.path().join(STATE_FILE))
}

/// The log of changes, the cursors and the indexes describe one store, and would be wrong in another.
fn is_bookkeeping(key: &[u8]) -> bool {
    [change_log::PREFIX, index::PREFIX, &full_key::<Cursor>("")]
        .iter()
        .any(|it| key.starts_with(it.as_bytes()))
}
