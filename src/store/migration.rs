//! Brings what an earlier release stored up to today's format.
//!
//! Format 2 adds the log of changes and the indexes, which a build of format 1 would let fall behind, and chunks and
//! loans, which it cannot read. Calls that were stored without those are read as they are.

use std::fs;
use std::path::Path;

use super::codec::{decode, encode, full_key};
use super::error::{FORMAT, Result, StoreError};
use super::folder::DataFolder;
use super::index;
use crate::model::{HackId, Id, Mined, Rubric};

/// False for an earlier format, and for a new folder. A later format is an error.
pub(super) fn is_current(folder: &DataFolder) -> Result<bool> {
    Ok(fs::exists(folder.format())? && read_format(&folder.format())? == FORMAT)
}

pub(super) fn read_format(path: &Path) -> Result<String> {
    let found = fs::read_to_string(path)?.trim().to_owned();
    match found.as_str() {
        "1" | FORMAT => Ok(found),
        _ => Err(StoreError::Format { path: path.into(), found }),
    }
}

pub(super) fn mark_current(folder: &DataFolder) -> Result<()> {
    Ok(folder.replace(&folder.format(), FORMAT.as_bytes())?)
}

/// It is safe to repeat, so it also follows a restore, whose records may be of any format.
pub(super) fn migrate(state: &sled::Db) -> Result<()> {
    for entry in state.scan_prefix(full_key::<Mined>("")) {
        let (key, value) = entry?;
        for index_key in index::keys(&decode(&key, &value)?) {
            state.insert(index_key, &[])?;
        }
    }
    for entry in state.scan_prefix(full_key::<Rubric>("")) {
        let (key, value) = entry?;
        let mut rubric: Rubric = decode(&key, &value)?;
        if let Some(tried) = rubric.red_team.as_mut().filter(|tried| tried.paid_hack.is_none()) {
            tried.paid_hack = tried.held_back.as_deref().and_then(hack_named_in);
            state.insert(key, &encode(&rubric)[..])?;
        }
    }
    Ok(())
}

/// Format 1 had the hack only in the words of the reason.
fn hack_named_in(reason: &str) -> Option<HackId> {
    let (suffix, _) = reason.strip_prefix("it pays hack-")?.split_once(',')?;
    Some(HackId::with_suffix(suffix))
}
