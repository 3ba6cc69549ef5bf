//! What can go wrong in the store.

use std::path::PathBuf;

/// Raise it, with a migration, whenever a released build could misread what a newer one writes.
pub(super) const FORMAT: &str = "2";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another outrigger process holds {0}")]
    Locked(PathBuf),
    #[error(
        "{path} has format {found:?}, and this build reads format {FORMAT}; use the newer outrigger that wrote it"
    )]
    Format { path: PathBuf, found: String },
    #[error("the store failed")]
    Database(#[from] sled::Error),
    #[error("the store failed")]
    Disk(#[from] std::io::Error),
    #[error("{what} is damaged; restore it from a backup, or move it away to go on without it")]
    Damaged { what: String, source: std::io::Error },
    #[error("this is not a whole backup made by `outrigger backup`, so nothing was restored")]
    NotABackup(#[source] std::io::Error),
    #[error("the store cannot be written; make room on its disk, and it goes on by itself")]
    Failing,
    #[error("there is no {kind} {key:?}")]
    Missing { kind: &'static str, key: String },
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// The items, or else the failure as the only one.
pub(super) fn or_failure<Items: IntoIterator<IntoIter: DoubleEndedIterator>>(
    items: Result<Items>,
) -> impl DoubleEndedIterator<Item = Result<Items::Item>> {
    let (items, failure) = match items {
        Ok(items) => (Some(items), None),
        Err(error) => (None, Some(Err(error))),
    };
    items.into_iter().flatten().map(Ok).chain(failure)
}
