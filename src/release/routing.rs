//! Which checkpoints are live. It has a file of its own, so that the proxy needs no store to know.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use arc_swap::ArcSwap;

use crate::model::{Checkpoint, CheckpointId, Route, Routing, Target, routes};
use crate::store::{DataFolder, Store};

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
        match std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice::<Vec<Route>>(&json)?)) {
            Ok(routes) => self
                .snapshot
                .store(Arc::new(routes.into_iter().map(|route| (route.target, route.checkpoint)).collect())),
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

    /// Takes over a backup's live checkpoints, where none is live now and it was not rolled back since.
    pub fn adopt(&self, store: &Store, backed_up: &Routing) -> anyhow::Result<()> {
        for (target, id) in backed_up {
            if !self.current().contains_key(target)
                && store.get::<Checkpoint>(id)?.is_some_and(|checkpoint| !checkpoint.rolled_back)
            {
                self.switch(target, None, Some(id.clone()))?;
            }
        }
        Ok(())
    }

    /// Changes a target's live checkpoint, unless someone else has since `from` was read.
    pub(super) fn switch(
        &self,
        target: &Target,
        from: Option<&CheckpointId>,
        to: Option<CheckpointId>,
    ) -> anyhow::Result<()> {
        let _switching = self.switching.lock();
        let mut routing = Routing::clone(&self.current());
        anyhow::ensure!(
            routing.remove(target).as_ref() == from,
            "the live checkpoint of {target} changed meanwhile; try again"
        );
        routing.extend(to.map(|checkpoint| (target.clone(), checkpoint)));
        let path = self.folder.routing();
        self.folder
            .replace(&path, &serde_json::to_vec_pretty(&routes(&routing))?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.snapshot.store(Arc::new(routing));
        Ok(())
    }
}
