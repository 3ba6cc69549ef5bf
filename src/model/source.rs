//! The sources of tasks that are not episodes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::digest;

/// Where a document or a commit is, by the name of its table in the config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Location {
    Document { table: String, path: String },
    Commit { table: String, hash: String },
}

impl Location {
    /// The id of its source.
    pub fn source(&self) -> String {
        match self {
            Self::Document { .. } => format!("document-{}", digest(self)),
            Self::Commit { .. } => format!("commit-{}", digest(self)),
        }
    }

    /// It leaves the table out, so that renaming one moves nothing to the other side.
    pub fn split_key(&self) -> String {
        match self {
            Self::Document { path, .. } => format!("document-{}", digest(path)),
            Self::Commit { hash, .. } => format!("commit-{hash}"),
        }
    }

    /// Its table's whole key.
    pub fn table(&self) -> String {
        match self {
            Self::Document { table, .. } => format!("documents.{table}"),
            Self::Commit { table, .. } => format!("repositories.{table}"),
        }
    }

    /// Within its table.
    pub fn name(&self) -> &str {
        match self {
            Self::Document { path: name, .. } | Self::Commit { hash: name, .. } => name,
        }
    }
}

pub struct TextFile {
    pub path: String,
    pub text: String,
}

/// A commit that changed both tests and other files.
pub struct Commit {
    pub message: String,
    /// These two are unified diffs.
    pub tests: String,
    pub change: String,
    /// Those that `change` alters, as they were before.
    pub files: Vec<TextFile>,
}
