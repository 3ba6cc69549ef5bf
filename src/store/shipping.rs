//! Segments that leave a fleet's sidecar, and reach its learner.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::Archive;
use super::error::Result;
use super::segment::Segment;
use super::state::Store;

impl Store {
    /// Seals all that has been written, and gives every segment, oldest first.
    pub fn seal_for_shipping(&self) -> Result<Vec<PathBuf>> {
        self.archive()
            .with_all_sealed(|segments| Ok(segments.iter().rev().map(|it| it.path.clone()).collect()))
    }

    pub fn remove_shipped(&self, segment: &Path) -> Result<()> {
        self.archive().with_expired(|_| self.archive().remove_segment(segment))
    }

    /// It checks the whole of it first.
    pub fn open_shipped(&self, content: &[u8]) -> Result<Archive> {
        let mut file = tempfile::NamedTempFile::new_in(self.folder().scratch())?;
        file.write_all(content)?;
        let segment = Arc::new(Segment::open(file.path())?);
        segment.clone().entries().try_for_each(|entry| entry.map(drop))?;
        Ok(Archive::of_segment(self.folder(), segment))
    }
}
