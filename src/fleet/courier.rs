//! Brings the adapters that the learner names to the model server beside this process, and takes the rest away.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::bucket::Bucket;
use super::chore::{Chore, POLL_EVERY};
use super::follow::Follower;
use super::node::Node;
use super::publish::file_key;
use crate::llm::ModelServers;
use crate::model::{Checkpoint, CheckpointId, Id, Manifest, ServedBase, sha256};
use crate::release;
use crate::store::Store;
use crate::train::{CONFIG_FILE, WEIGHTS_FILE};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(5);

/// Runs for ever. Until the bucket answers, it keeps loaded what it had before.
pub async fn deliver(bucket: &Bucket, follower: &Follower, node: &Node) {
    let mut delivering = Chore::new("deliver the adapters", None);
    loop {
        let manifest = follower.manifest.load_full();
        let started = Instant::now();
        let is_done = delivering.succeeded(pass(bucket, manifest.as_deref(), node).await);
        let is_same =
            || follower.manifest.load().as_ref().map(Arc::as_ptr) == manifest.as_ref().map(Arc::as_ptr);
        let pause = || if is_done && !node.routing.has_unready_replica() { CHECK_EVERY } else { POLL_EVERY };
        tokio::time::sleep(LOOK_EVERY).await;
        while is_same() && started.elapsed() < pause() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

async fn pass(bucket: &Bucket, manifest: Option<&Manifest>, node: &Node) -> anyhow::Result<()> {
    let Node { store, config, .. } = node;
    let servers = ModelServers::new(&node.config, &node.models)?;
    let held = store.all().collect::<Result<Vec<Checkpoint>, _>>()?;
    let is_served = |it: &&Checkpoint| {
        it.target
            .upstream
            .as_ref()
            .map_or(config.upstream.is_some(), |name| config.upstreams.contains_key(name))
    };
    let wanted = Vec::from_iter(manifest.map_or(&held, |it| &it.adapters).iter().filter(is_served));
    let ids = BTreeSet::from_iter(wanted.iter().map(|it| it.id.clone()));
    let mut faults = Vec::new();
    // First, since the server has room for only so many.
    for retired in held.iter().filter(|it| !ids.contains(&it.id)) {
        let take_away = async {
            let server = servers.live(retired.target.upstream.as_deref())?;
            release::unload_retired(store, &server, || Ok(ids.clone())).await?;
            let is_listed = server.models().await?.iter().any(|card| card.id == retired.id.as_ref());
            ensure!(!is_listed, "the model server does not unload it");
            // Either may be left from a try that was cut short.
            let _ = tokio::fs::remove_dir_all(store.folder().checkpoint(&retired.id)).await;
            store.remove::<ServedBase>(&retired.id)?;
            Ok(store.remove::<Checkpoint>(&retired.id)?)
        };
        faults.extend(take_away.await.with_context(|| retired.id.to_string()).err());
    }
    for checkpoint in wanted {
        let bring = async {
            fetch(bucket, store, checkpoint).await?;
            anyhow::Ok(
                release::reload(store, &servers.live(checkpoint.target.upstream.as_deref())?, &checkpoint.id)
                    .await?,
            )
        };
        faults.extend(bring.await.with_context(|| checkpoint.id.to_string()).err());
    }
    faults.pop().map_or(Ok(()), Err)
}

/// The manifest chooses no path: the id must be of our shape, and the files have fixed names.
async fn fetch(bucket: &Bucket, store: &Store, checkpoint: &Checkpoint) -> anyhow::Result<()> {
    let id = &checkpoint.id;
    let folder = store.folder();
    ensure!(*id == CheckpointId::from_bits(id.bits()), "it is no checkpoint's id");
    if store.get::<Checkpoint>(id)?.is_none() {
        store.put(checkpoint)?;
    }
    for name in [CONFIG_FILE, WEIGHTS_FILE] {
        let path = folder.checkpoint(id).join(name);
        let folder = folder.clone();
        if !tokio::fs::try_exists(&path).await? {
            let content = bucket.read(&file_key(id, name)).await?;
            let hash = checkpoint.files.get(name).cloned();
            let keep = move || {
                ensure!(
                    Some(sha256(&content)) == hash,
                    "{name} does not match its hash; delete it from the bucket"
                );
                Ok(folder.replace(&path, &content)?)
            };
            tokio::task::spawn_blocking(keep).await??;
        }
    }
    Ok(())
}
