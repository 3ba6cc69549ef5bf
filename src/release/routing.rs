//! Which checkpoints are live. It has a file of its own, so that the proxy needs no store to know.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use arc_swap::ArcSwap;

use crate::model::{CheckpointId, Routing};
use crate::store::DataFolder;

pub struct LiveRouting {
    folder: DataFolder,
    snapshot: Arc<ArcSwap<Routing>>,
    switching: Mutex<()>,
}

impl LiveRouting {
    pub fn open(folder: DataFolder) -> Self {
        let routing = Self { folder, snapshot: Arc::default(), switching: Mutex::default() };
        routing.reload();
        routing
    }

    /// A damaged file must not stop the agent, so it is only reported.
    pub fn reload(&self) {
        let path = self.folder.routing();
        match std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Ok(routing) => self.snapshot.store(Arc::new(routing)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => {
                tracing::error!("cannot read {}, so base models answer every call: {error}", path.display())
            }
        }
    }

    /// What the proxy reads on each call.
    pub fn snapshot(&self) -> Arc<ArcSwap<Routing>> {
        self.snapshot.clone()
    }

    pub fn current(&self) -> Arc<Routing> {
        self.snapshot.load_full()
    }

    /// Changes a model's live checkpoint, unless someone else has since `from` was read.
    pub(super) fn switch(
        &self,
        model: &str,
        from: Option<&CheckpointId>,
        to: Option<CheckpointId>,
    ) -> anyhow::Result<()> {
        let _switching = self.switching.lock();
        let mut routing = Routing::clone(&self.current());
        anyhow::ensure!(
            routing.remove(model).as_ref() == from,
            "the live checkpoint of {model} changed meanwhile; try again"
        );
        routing.extend(to.map(|checkpoint| (model.into(), checkpoint)));
        let path = self.folder.routing();
        self.folder
            .replace(&path, &serde_json::to_vec_pretty(&routing)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.snapshot.store(Arc::new(routing));
        Ok(())
    }
}
