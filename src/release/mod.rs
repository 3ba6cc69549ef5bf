//! From a checkpoint to live traffic, and back.

mod gate;
mod routing;

use anyhow::Context;
pub use gate::Gate;
pub use routing::LiveRouting;

use crate::llm::ModelServer;
use crate::model::{Checkpoint, CheckpointId, Verdict};
use crate::store::{DataFolder, Store};

/// Makes sure that the model server has every live checkpoint. It forgets them when it restarts.
pub async fn load_live(
    server: &ModelServer,
    folder: &DataFolder,
    routing: &LiveRouting,
) -> anyhow::Result<()> {
    for checkpoint in routing.current().values() {
        load(server, folder, checkpoint).await?;
    }
    Ok(())
}

async fn load(server: &ModelServer, folder: &DataFolder, checkpoint: &CheckpointId) -> anyhow::Result<()> {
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
    routing.switch(&checkpoint.model, Some(&checkpoint.id), incumbent.clone())?;
    tracing::info!("rolled back {}", checkpoint.id);
    Ok(incumbent)
}
