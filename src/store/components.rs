//! Plugins' components, each in a file that is named by its hash. Journals name them too, so one
//! outlives its plugin for as long as a journal may.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use super::error::{Result, StoreError};
use super::folder;
use super::state::Store;
use crate::model::{Added, Time, sha256};

impl Store {
    /// Saves it, or notes that it is still in use.
    pub fn keep_component(&self, bytes: &[u8]) -> Result<()> {
        let path = self.component_path(&sha256(bytes));
        match fs::read(&path).is_ok_and(|kept| kept == bytes) {
            true => Ok(File::open(path)?.set_modified(SystemTime::now())?),
            false => Ok(self.folder().replace(&path, bytes)?),
        }
    }

    /// Notes that it is still in use. False if it is not here.
    pub fn touch_component(&self, hash: &str) -> bool {
        File::open(self.component_path(hash)).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    pub fn component(&self, hash: &str) -> Result<Vec<u8>> {
        let path = self.component_path(hash);
        let whole = |bytes: Vec<u8>| match sha256(&bytes) == hash {
            true => Ok(bytes),
            false => Err(std::io::Error::other("its hash has changed")),
        };
        fs::read(&path)
            .and_then(whole)
            .map_err(|source| StoreError::Damaged { what: path.display().to_string(), source })
    }

    /// Removes those that no added plugin has, and no run has used since `before`.
    pub fn expire_components(&self, before: Time) -> Result<()> {
        let added = self.all().map(|added| added.map(|it: Added| self.component_path(&it.plugin.hash)));
        let added = added.collect::<Result<Vec<_>>>()?;
        for path in folder::entries(&self.folder().components())? {
            if !added.contains(&path) && fs::metadata(&path)?.modified()? < SystemTime::from(before) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn component_path(&self, hash: &str) -> PathBuf {
        self.folder().components().join(format!("{hash}.wasm"))
    }
}
