//! From a checkpoint to live traffic, and back.

mod gate;
mod routing;

use anyhow::Context;
pub use gate::Gate;
pub use routing::LiveRouting;

use crate::llm::ModelServer;
use crate::model::{Checkpoint, CheckpointId, Verdict};
use crate::store::{DataFolder, Store};

/// Makes sure that the model servers have their live checkpoints. They forget them when they restart.
pub async fn load_live(
    server_of: impl Fn(Option<&str>) -> anyhow::Result<ModelServer>,
    folder: &DataFolder,
    routing: &LiveRouting,
) -> anyhow::Result<()> {
    // One server that is down must not keep the others from getting theirs.
    let mut outcome = Ok(());
    for (target, checkpoint) in routing.current().iter() {
        let loaded = async { load(&server_of(target.upstream.as_deref())?, folder, checkpoint).await };
        outcome = outcome.and(loaded.await);
    }
    outcome
}

/// Frees the place of a checkpoint that is not live.
pub async fn unload(server: &ModelServer, checkpoint: &CheckpointId) {
    if let Err(error) = server.unload_adapter(checkpoint).await {
        tracing::warn!("{checkpoint} stays loaded in the model server: {error}");
    }
}

pub async fn load(
    server: &ModelServer,
    folder: &DataFolder,
    checkpoint: &CheckpointId,
) -> anyhow::Result<()> {
    let path = folder.checkpoint(checkpoint);
    server.load_adapter(checkpoint, &path).await.with_context(|| {
        format!("cannot load {checkpoint}; the model server must accept LoRA adapters at run time and be able to read {}", path.display())
    })
}

/// Puts back whatever a live checkpoint replaced, and gives that: none is the base model.
pub fn roll_back(
    store: &Store,
    routing: &LiveRouting,
    mut checkpoint: Checkpoint,
) -> anyhow::Result<Option<CheckpointId>> {
    let incumbent = store.require::<Verdict>(&checkpoint.id)?.incumbent;
    // Stored first, so that after a crash no gate promotes it again.
    checkpoint.rolled_back = true;
    store.put(&checkpoint)?;
    store.flush()?;
    routing.switch(&checkpoint.target, Some(&checkpoint.id), incumbent.clone())?;
    tracing::info!("rolled back {}", checkpoint.id);
    Ok(incumbent)
}
