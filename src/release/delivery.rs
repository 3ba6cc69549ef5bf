//! Gets a checkpoint into each replica of a model server, and out again.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use chrono::TimeDelta;
use futures_util::future::join_all;

use super::loader;
use super::loader::LoadError;
use super::routing::LiveRouting;
use crate::llm::ModelServer;
use crate::model::{Checkpoint, CheckpointId, RequestedCheckpoint};
use crate::store::{self, Store};

const COURIERS_LIMIT: Duration = Duration::from_mins(5);
const ASK_EVERY: Duration = Duration::from_millis(250);
/// In case whoever wanted a checkpoint was killed.
const WANTED_FOR: TimeDelta = TimeDelta::days(1);

/// It ends when every replica that answers has the checkpoint, or the one that its examples stand on.
pub async fn load(store: &Store, server: &ModelServer, id: &CheckpointId) -> Result<(), LoadError> {
    let Some(foundation) = store.foundation(id)? else { return Ok(()) };
    if server.adapters.has_replicas() || server.adapters.couriers {
        store.put(&RequestedCheckpoint { checkpoint: foundation.id.clone(), at: chrono::Utc::now() })?;
    }
    deliver(store, server, &foundation, COURIERS_LIMIT).await
}

/// The same for one that is routed already, and with no wait for couriers.
pub async fn reload(store: &Store, server: &ModelServer, id: &CheckpointId) -> Result<(), LoadError> {
    let Some(foundation) = store.foundation(id)? else { return Ok(()) };
    deliver(store, server, &foundation, Duration::ZERO).await
}

async fn deliver(
    store: &Store,
    server: &ModelServer,
    checkpoint: &Checkpoint,
    patience: Duration,
) -> Result<(), LoadError> {
    let adapters = &server.adapters;
    if checkpoint.prompt.is_some() || !adapters.has_replicas() && !adapters.couriers {
        return loader::load(store, server, checkpoint).await;
    }
    let replicas = server.replicas().await.map_err(LoadError::Replica)?;
    let deadline = Instant::now() + patience;
    let outcomes =
        join_all(replicas.iter().map(|replica| deliver_to(store, replica, checkpoint, deadline))).await;
    let has_any = outcomes.iter().flatten().any(Result::is_ok);
    match replicas.iter().zip(outcomes).find_map(|(replica, outcome)| Some((replica, outcome?.err()?))) {
        // Others took it, so the fault is not the checkpoint's.
        Some((replica, fault)) if has_any => {
            Err(LoadError::Replica(anyhow!("at {}: {fault}", replica.upstream)))
        }
        Some((_, fault)) => Err(fault),
        None if has_any => Ok(()),
        None => Err(LoadError::Replica(anyhow!("no replica of {} answers", server.upstream))),
    }
}

/// None if it does not answer. It then gets no call until it has the checkpoint.
async fn deliver_to(
    store: &Store,
    replica: &ModelServer,
    checkpoint: &Checkpoint,
    deadline: Instant,
) -> Option<Result<(), LoadError>> {
    let mut has_loaded = false;
    loop {
        let listed = replica.models_with(&checkpoint.target.model).await.ok()?;
        let step = match listed.iter().any(|card| card.id == checkpoint.id.as_ref()) {
            true => return Some(loader::check_base(store, replica, checkpoint, &listed)),
            false if has_loaded => {
                Err(LoadError::Replica(anyhow!("it was loaded, and /v1/models does not list it")))
            }
            false if !replica.adapters.couriers => {
                loader::load(store, replica, checkpoint).await.map(|()| has_loaded = true)
            }
            false if Instant::now() >= deadline => {
                Err(LoadError::Replica(anyhow!("no courier has loaded it; read their logs")))
            }
            false => {
                tokio::time::sleep(ASK_EVERY).await;
                loader::check_base(store, replica, checkpoint, &listed)
            }
        };
        if step.is_err() {
            return Some(step);
        }
    }
}

pub(super) async fn unload(store: &Store, server: &ModelServer, id: &CheckpointId) {
    // If it stays, it lapses.
    let _ = store.remove::<RequestedCheckpoint>(id);
    if !server.adapters.couriers {
        let replicas = server.replicas().await.unwrap_or_default();
        join_all(replicas.iter().map(|replica| loader::unload(store, replica, id))).await;
    }
}

/// Unloads what the store knows and nothing needs, as from a replica that was away when it was retired.
pub async fn unload_retired(
    store: &Store,
    server: &ModelServer,
    needed: impl Fn() -> store::Result<BTreeSet<CheckpointId>>,
) -> anyhow::Result<()> {
    if !server.adapters.has_replicas() || server.adapters.couriers {
        return Ok(());
    }
    for replica in server.replicas().await? {
        // Listed first, since a checkpoint is needed before it is loaded.
        let listed = replica.models().await.unwrap_or_default();
        let needed = needed()?;
        for card in listed.iter().filter(|card| !needed.contains(card.id.as_str())) {
            if let Some(Checkpoint { id, .. }) = store.get(&card.id)? {
                loader::unload(store, &replica, &id).await;
            }
        }
    }
    Ok(())
}

/// Those that are routed or could be put back, and those that a gate or an evaluation is using.
pub fn needed(store: &Store, routing: &LiveRouting) -> store::Result<BTreeSet<CheckpointId>> {
    let mut needed = BTreeSet::new();
    for wanted in store.all::<RequestedCheckpoint>() {
        needed.extend(
            Some(wanted?).filter(|it| chrono::Utc::now() - it.at < WANTED_FOR).map(|it| it.checkpoint),
        );
    }
    needed.extend(routing.routes().iter().flat_map(|route| route.keeps_loaded()).cloned());
    Ok(needed)
}
