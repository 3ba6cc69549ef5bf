//! Gets a checkpoint into one model server, if it is whole and the server has its base model.

use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};

use crate::config::AdapterProtocol;
use crate::gguf::ConvertError;
use crate::llm::{AdapterError, AdapterToLoad, LlmError, ModelCard, ModelServer};
use crate::model::{Checkpoint, CheckpointId, Part, ServedBase, Version};
use crate::process;
use crate::store::{Store, StoreError};
use crate::train::{Adapter, CONFIG_FILE, WEIGHTS_FILE};

const LOAD_COMMAND_LIMIT: Duration = Duration::from_mins(10);
const UNLOAD_LIMIT: Duration = Duration::from_secs(10);
const QUOTED_BYTES: u64 = 300;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the files in {0} are missing or do not match their hash; restore them from a backup")]
    Damaged(PathBuf),
    #[error(
        "it was made for {made_for:?}, and the server has {served:?}; \
         if those are the same weights, say so in train.weights or adapters.base_aliases"
    )]
    OtherBase { made_for: String, served: String },
    #[error("it rewrites a template that the agent no longer has")]
    OtherTemplate,
    /// The fault may be the checkpoint's.
    #[error("it does not load: {0:#}")]
    Refused(anyhow::Error),
    #[error(
        "{0:#}; the model server must accept LoRA adapters at run time, and be able to read the checkpoints"
    )]
    Server(anyhow::Error),
    /// The server is not set up for it, and the words name the fix.
    #[error("{0}")]
    Setup(String),
    /// A fault of some replica or courier, and not the checkpoint's.
    #[error("{0:#}")]
    Replica(anyhow::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) async fn load(
    store: &Store,
    server: &ModelServer,
    checkpoint: &Checkpoint,
) -> Result<(), LoadError> {
    let id = &checkpoint.id;
    let command = &server.adapters.load_command;
    if checkpoint.prompt.is_some() {
        return check_template(store, checkpoint);
    }
    let base = &checkpoint.target.model;
    let listed = match server.models_with(base).await {
        // The command may be what starts the server.
        Err(_) if !command.is_empty() => Vec::new(),
        listed => listed.map_err(|error| LoadError::Server(error.into()))?,
    };
    check_base(store, server, checkpoint, &listed)?;
    if listed.iter().any(|card| card.id == id.as_ref()) {
        return Ok(());
    }
    let adapter = read_files(store, checkpoint).await?;
    if !command.is_empty() {
        let running = tokio::time::timeout(LOAD_COMMAND_LIMIT, run(command, store, server, checkpoint)).await;
        let outcome = running.context("it ran out of time").flatten();
        outcome.context("adapters.load_command failed").map_err(LoadError::Refused)?;
        return check_base(store, server, checkpoint, &server.models_with(base).await.unwrap_or_default());
    }
    let to_load =
        AdapterToLoad { name: id, base, folder: folder_to_open(store, server, id, &adapter).await? };
    // A server that is sent a converted file has had its shapes checked, so a refusal is the server's own.
    let opens_files = !server.adapters.protocol.takes_gguf();
    server.load_adapter(&to_load, adapter.config, adapter.weights).await.map_err(|error| match error {
        AdapterError::Server(error @ LlmError::Refused { status, .. })
            if opens_files && matches!(status.as_u16(), 400 | 422 | 500) =>
        {
            LoadError::Refused(error.into())
        }
        AdapterError::Server(error) => LoadError::Server(error.into()),
        AdapterError::Convert(error @ ConvertError::Architecture(_)) => LoadError::Setup(error.to_string()),
        AdapterError::Convert(error) => LoadError::Refused(error.into()),
        AdapterError::Setup(fault) => LoadError::Setup(fault),
    })
}

/// A checkpoint's own files never change, so what a server needs in their place goes in a folder beside them.
async fn folder_to_open(
    store: &Store,
    server: &ModelServer,
    id: &CheckpointId,
    adapter: &Adapter,
) -> Result<PathBuf, LoadError> {
    let data = store.folder().clone();
    let converted = converted_folder(store, id);
    let config = match server.adapters.protocol {
        AdapterProtocol::LlamaCpp => return Ok(converted),
        AdapterProtocol::Sglang => adapter.config_with_listed_modules(),
        AdapterProtocol::Vllm | AdapterProtocol::Ollama => None,
    };
    let Some(config) = config else { return Ok(data.checkpoint(id)) };
    let weights = adapter.weights.clone();
    let write = move || {
        data.replace(&converted.join(CONFIG_FILE), &config)?;
        data.replace(&converted.join(WEIGHTS_FILE), &weights).map(|()| converted)
    };
    let written = tokio::task::spawn_blocking(write).await.unwrap_or_else(|error| Err(error.into()));
    written.map_err(|error| LoadError::Setup(format!("cannot write a copy of {id} for SGLang: {error}")))
}

fn converted_folder(store: &Store, id: &CheckpointId) -> PathBuf {
    store.folder().checkpoint(id).with_extension("converted")
}

/// Frees its place. A failure costs only that place, so it is logged.
pub(super) async fn unload(store: &Store, server: &ModelServer, id: &CheckpointId) {
    let unloading = async {
        if store.require::<Checkpoint>(id)?.prompt.is_some() {
            return Ok(());
        }
        match (&server.adapters.unload_command[..], &server.adapters.load_command[..]) {
            ([], []) => {
                server.unload_adapter(id).await?;
                // Most checkpoints have none.
                let _ = tokio::fs::remove_dir_all(converted_folder(store, id)).await;
                Ok(())
            }
            ([], _) => Ok(()),
            (command, _) => run(command, store, server, &store.require(id)?).await,
        }
    };
    if let Err(error) =
        tokio::time::timeout(UNLOAD_LIMIT, unloading).await.context("it ran out of time").flatten()
    {
        tracing::warn!("{id} may still be loaded in {}: {error:#}", server.upstream);
    }
}

pub(super) async fn check_files(store: &Store, checkpoint: &Checkpoint) -> Result<(), LoadError> {
    if !checkpoint.is_adapter() {
        return Ok(());
    }
    read_files(store, checkpoint).await.map(drop)
}

async fn read_files(store: &Store, checkpoint: &Checkpoint) -> Result<Adapter, LoadError> {
    let path = store.folder().checkpoint(&checkpoint.id);
    let folder = path.clone();
    let batch = checkpoint.batch.clone();
    let read = move || Adapter::read(&folder).map(|adapter| (adapter.checkpoint_id(&batch), adapter));
    match tokio::task::spawn_blocking(read).await {
        Ok(Ok((id, adapter))) if id == checkpoint.id => Ok(adapter),
        _ => Err(LoadError::Damaged(path)),
    }
}

/// The proxy cannot tell a new sentence from the filled-in text beside it, but the agent's version can.
fn check_template(store: &Store, checkpoint: &Checkpoint) -> Result<(), LoadError> {
    let versions = store.versions_of(&checkpoint.target.agent)?;
    let own = versions.iter().find(|version| Some(&version.id) == checkpoint.version.as_ref());
    let is_changed = |(own, current): (&Version, &Version)| {
        own.parts.symmetric_difference(&current.parts).any(|part| matches!(part, Part::Sentence(_)))
    };
    if own.zip(versions.last()).is_some_and(is_changed) { Err(LoadError::OtherTemplate) } else { Ok(()) }
}

/// A server may give other weights an old name, so the `root` that it first lists is remembered.
pub fn check_base(
    store: &Store,
    server: &ModelServer,
    checkpoint: &Checkpoint,
    listed: &[ModelCard],
) -> Result<(), LoadError> {
    let model = &checkpoint.target.model;
    let url = server.upstream.to_string();
    let own = listed.iter().find(|card| card.id == *model);
    // Asked for an adapter, a server uses the base model that it has, whatever that is called.
    let card = own.or(listed.iter().find(|card| card.root.is_some() && !card.id.starts_with("checkpoint-")));
    let root = card.and_then(|card| card.root.as_ref());
    let served = root.unwrap_or(model);
    let name = card.map_or(model, |card| &card.id);
    let new = || ServedBase { checkpoint: checkpoint.id.clone(), roots: Default::default() };
    let mut served_base = store.get::<ServedBase>(&checkpoint.id)?.unwrap_or_else(new);
    let declared = checkpoint.base.as_ref().or(own.is_none().then_some(model));
    let has_moved = |first: &str| {
        [first, checkpoint.base.as_ref().unwrap_or(model)]
            .iter()
            .all(|it| short_name(it) == short_name(served))
    };
    let is_mapped = |base: &str| {
        own.is_some() && server.weights.get(model).is_some_and(|it| short_name(it) == short_name(base))
    };
    let misfit = match served_base.roots.get(&url) {
        Some(first) => {
            Some(first).filter(|first| root.is_some_and(|root| root != *first) && !has_moved(first))
        }
        None => declared.filter(|base| !is_base_of(base, name, served) && !is_mapped(base)),
    };
    if let Some(made_for) = misfit.filter(|name| server.adapters.base_aliases.get(*name) != Some(served)) {
        return Err(LoadError::OtherBase { made_for: made_for.clone(), served: served.clone() });
    }
    if let Some(root) = root.filter(|_| !served_base.roots.contains_key(&url)) {
        served_base.roots.insert(url, root.clone());
        store.put(&served_base)?;
    }
    Ok(())
}

/// A folder's name may say nothing of what is in it, and then the model's own name is believed.
fn is_base_of(base: &str, model: &str, root: &str) -> bool {
    short_name(base) == short_name(root)
        || root.starts_with(['/', '.']) && short_name(base) == short_name(model)
}

/// The same for a name on a hub, a copy of it in a folder, and a snapshot in the hub's cache.
pub fn short_name(model: &str) -> String {
    let cached = model.split('/').find_map(|part| part.strip_prefix("models--")?.rsplit("--").next());
    cached.or(model.trim_end_matches('/').rsplit('/').next()).unwrap_or(model).to_lowercase()
}

async fn run(
    words: &[String],
    store: &Store,
    server: &ModelServer,
    checkpoint: &Checkpoint,
) -> anyhow::Result<()> {
    let mut command = process::command(&words[0], &server.adapters.pass_env);
    let mut complaints = tempfile::tempfile()?;
    command
        .args(&words[1..])
        .env("OUTRIGGER_CHECKPOINT", checkpoint.id.as_ref())
        .env("OUTRIGGER_CHECKPOINT_DIR", store.folder().checkpoint(&checkpoint.id))
        .env("OUTRIGGER_BASE_MODEL", &checkpoint.target.model)
        .env("OUTRIGGER_SERVER", server.upstream.to_string())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(complaints.try_clone()?);
    let (mut child, group) = process::spawn(command).with_context(|| format!("cannot start {}", words[0]))?;
    let status = child.wait().await?;
    if status.success() {
        // It may have started the server.
        group.spare();
        return Ok(());
    }
    let mut last_words = Vec::new();
    complaints.seek(std::io::SeekFrom::Start(complaints.metadata()?.len().saturating_sub(QUOTED_BYTES)))?;
    complaints.take(QUOTED_BYTES).read_to_end(&mut last_words)?;
    Err(anyhow!("{status}: {}", String::from_utf8_lossy(&last_words).trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_model_is_known_by_its_root_or_else_by_its_name() {
        for (model, root, fits) in [
            ("chat", "Org/Small-1B", true),
            ("chat", "/weights/small-1b/", true),
            ("chat", "/hub/models--Org--Small-1B/snapshots/0a1b", true),
            ("org/small-1b", "/mnt/models", true),
            ("org/small-1b", "org/large-70b", false),
            ("chat", "/mnt/models", false),
            ("chat", "chat", false),
        ] {
            assert_eq!(is_base_of("org/small-1b", model, root), fits, "{model} {root}");
        }
    }
}
