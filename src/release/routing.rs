//! Which checkpoints are live. It has a file of its own, so that the proxy needs no store to know.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use arc_swap::ArcSwap;

use super::cause::Cause;
use crate::model::{Checkpoint, CheckpointId, Release, Route, Routing, Step, Target};
use crate::proxy::Replicas;
use crate::store::{self, Changes, DataFolder, Store};
use crate::sync::lock;

pub struct LiveRouting {
    folder: DataFolder,
    snapshot: Arc<ArcSwap<Vec<Route>>>,
    pub replicas: Arc<Replicas>,
    /// What went wrong when the routed checkpoints were last loaded.
    pub load_faults: ArcSwap<Vec<String>>,
    changing: Mutex<()>,
    /// Why the file could not be read.
    fault: Mutex<Option<String>>,
}

impl LiveRouting {
    pub fn open(folder: DataFolder) -> Self {
        let routing = Self {
            folder,
            snapshot: Arc::default(),
            replicas: Arc::default(),
            load_faults: ArcSwap::default(),
            changing: Mutex::default(),
            fault: Mutex::default(),
        };
        routing.reload();
        routing
    }

    /// A damaged file must not stop the agent, so it is only reported.
    pub fn reload(&self) {
        let path = self.folder.routing();
        *lock(&self.fault) = None;
        match std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Ok(routes) => self.snapshot.store(Arc::new(routes)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => {
                let fault = format!(
                    "cannot read {}, so base models answer every call: {error}; mend it, or use `promote` or `pin`",
                    path.display()
                );
                tracing::error!("{fault}");
                *lock(&self.fault) = Some(fault);
            }
        }
    }

    pub fn fault(&self) -> Option<String> {
        lock(&self.fault).clone()
    }

    /// What the proxy reads on each call.
    pub fn snapshot(&self) -> Arc<ArcSwap<Vec<Route>>> {
        self.snapshot.clone()
    }

    pub fn routes(&self) -> Vec<Route> {
        self.snapshot.load().to_vec()
    }

    pub fn route(&self, target: &Target) -> Route {
        let known = self.snapshot.load().iter().find(|route| route.target == *target).cloned();
        known.unwrap_or_else(|| Route::new(target.clone()))
    }

    pub fn current(&self) -> Routing {
        self.routes().into_iter().filter_map(|route| Some((route.target, route.checkpoint?))).collect()
    }

    /// Takes a learner's routes. They apply even if they cannot be kept for the next start.
    pub fn follow(&self, routes: &[Route]) -> std::io::Result<()> {
        self.snapshot.store(Arc::new(routes.into()));
        self.folder.replace(&self.folder.routing(), &serde_json::to_vec_pretty(routes)?)
    }

    /// Gives the store any change that a crash or a full disk kept from it.
    pub fn settle(&self, store: &Store) -> store::Result<()> {
        let _changing = lock(&self.changing);
        self.routes().iter().try_for_each(|route| record_last(store, route))
    }

    /// Takes over a backup's live checkpoints and pins, where nothing has been decided since.
    pub fn adopt(&self, store: &Store, backed_up: Vec<Route>) -> anyhow::Result<()> {
        *lock(&self.fault) = None;
        let is_sound = |id: &CheckpointId| {
            store.get::<Checkpoint>(id).is_ok_and(|it| it.is_some_and(|it| !it.rolled_back))
        };
        for mut route in backed_up {
            let own = self.route(&route.target);
            let step = match &route.checkpoint {
                _ if own.pinned || own.in_service().next().is_some() => continue,
                Some(checkpoint) if is_sound(checkpoint) => Step::Live,
                None if route.pinned && own.last.is_none() => Step::Pin,
                _ => continue,
            };
            route.replaced.retain(is_sound);
            let release =
                Cause::own("a backup was restored").release(step, route.checkpoint.as_ref(), &route);
            self.change(
                store,
                &own,
                Route { trial: None, last: Some(release), examples: BTreeMap::new(), ..route },
            )?;
        }
        Ok(())
    }

    /// Replaces a route, unless someone else has since it was `seen`.
    pub(super) fn change(&self, store: &Store, seen: &Route, mut next: Route) -> anyhow::Result<()> {
        let _changing = lock(&self.changing);
        let last_id = |route: &Route| route.last.as_ref().map(|release| release.id.clone());
        anyhow::ensure!(
            last_id(&self.route(&seen.target)) == last_id(seen),
            "the routing of {} changed meanwhile; try again",
            seen.target
        );
        // The file that cannot be read may hold a pin.
        if let Some(fault) = self.fault().filter(|_| next.last.as_ref().is_none_or(|it| it.by.is_none())) {
            anyhow::bail!(fault);
        }
        record_last(store, seen)?;
        // Read under the lock, so that an example that was erased meanwhile does not come back.
        read_contents(store, &mut next)?;
        let mut routes = self.routes();
        routes.retain(|route| route.target != next.target);
        routes.push(next.clone());
        routes.sort_by(|a, b| a.target.cmp(&b.target));
        self.write(&routes)?;
        self.snapshot.store(Arc::new(routes));
        *lock(&self.fault) = None;
        if let Err(error) = record_last(store, &next) {
            tracing::warn!("the store lacks the last change of {} for now: {error}", next.target);
        }
        Ok(())
    }

    /// Takes the examples that have been erased out of service, even if the file cannot be written.
    pub fn drop_erased_examples(&self, store: &Store) -> anyhow::Result<()> {
        let _changing = lock(&self.changing);
        let mut routes = self.routes();
        if let Some(fault) = self.fault()
            && store.candidates()?.iter().any(|it| it.examples.is_some())
        {
            anyhow::bail!("erased examples may still be in a file: {fault}");
        }
        if routes.iter().all(|route| route.examples.is_empty()) {
            return Ok(());
        }
        routes.iter_mut().try_for_each(|route| read_contents(store, route))?;
        self.snapshot.store(Arc::new(routes.clone()));
        self.write(&routes)
    }

    fn write(&self, routes: &[Route]) -> anyhow::Result<()> {
        let path = self.folder.routing();
        let json = serde_json::to_vec_pretty(routes)?;
        self.folder.replace(&path, &json).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Gives a route the examples and the prompts of its checkpoints.
fn read_contents(store: &Store, route: &mut Route) -> store::Result<()> {
    let mut examples = BTreeMap::new();
    for id in route.keeps_ready() {
        let set = match route.examples.get(id) {
            Some(set) if store.is_current(id, set) => Some(set.clone()),
            known => match store.get::<Checkpoint>(id)? {
                Some(checkpoint) => store.example_set(&checkpoint)?,
                None => known.cloned(),
            },
        };
        examples.extend(set.map(|set| (id.clone(), set)));
    }
    route.examples = examples;
    let prompt_of =
        |id: &CheckpointId| Ok(store.get::<Checkpoint>(id)?.and_then(|it| Some((it.id, it.prompt?))));
    let prompts = route.keeps_loaded().map(prompt_of).collect::<store::Result<Vec<_>>>()?;
    route.prompts = prompts.into_iter().flatten().collect();
    Ok(())
}

fn record_last(store: &Store, route: &Route) -> store::Result<()> {
    let Some(release) = &route.last else { return Ok(()) };
    if store.get::<Release>(&release.id)?.is_some() {
        return Ok(());
    }
    let mut changes = Changes::default();
    changes.put(release);
    if let Some(checkpoint) = release.checkpoint.as_ref().map(|id| store.get(id)).transpose()?.flatten() {
        changes.put(&Checkpoint { rolled_back: release.step == Step::Rollback, ..checkpoint });
    }
    store.commit(changes)?;
    store.flush()
}
