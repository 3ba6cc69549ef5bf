//! What each kind of server is given to load an adapter, and how that can fail.

use std::path::PathBuf;

use super::ModelServer;
use super::http::LlmError;
use crate::gguf::ConvertError;
use crate::model::CheckpointId;

pub struct AdapterToLoad<'a> {
    pub name: &'a CheckpointId,
    /// The name by which the agent calls the base model.
    pub base: &'a str,
    /// The folder under `checkpoints` that the server is to open.
    pub folder: PathBuf,
}

impl AdapterToLoad<'_> {
    pub(super) fn folder_as_seen_by(&self, server: &ModelServer) -> PathBuf {
        match &server.adapters.folder {
            Some(mounted) => mounted.join(self.folder.file_name().unwrap_or_default()),
            None => self.folder.clone(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AdapterError {
    #[error(transparent)]
    Server(#[from] LlmError),
    #[error(transparent)]
    Convert(#[from] ConvertError),
    /// The server is not set up to take any adapter for this model. It names the fix.
    #[error("{0}")]
    Setup(String),
}
