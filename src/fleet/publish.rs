//! The learner's routing and adapters go to the bucket. Each has a loop, so that no upload holds up a rollback.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;

use super::bucket::Bucket;
use super::chore::{Chore, POLL_EVERY};
use super::node::Node;
use crate::model::{Checkpoint, CheckpointId, Manifest, Release, Route};
use crate::release;
use crate::store::{self, Store};

pub(super) const MANIFESTS: &str = "routing";
const CHECKPOINTS: &str = "checkpoints";
/// The object that names the bucket's learner, and the store's secret that is that name.
const LEARNER: &str = "learner";
const NAME: &str = "fleet-learner";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// In case the bucket has lost something.
const CHECK_EVERY: Duration = Duration::from_secs(30);
/// A sidecar may be reading the one before the newest.
const MANIFESTS_KEPT: usize = 2;

pub(super) fn file_key(checkpoint: &CheckpointId, name: &str) -> String {
    format!("{CHECKPOINTS}/{checkpoint}/{name}")
}

/// A second learner would take half the calls, and one that has lost its disk would unroute every checkpoint.
pub(super) async fn claim(bucket: &Bucket, store: &Store) -> anyhow::Result<()> {
    let name = store.secret(NAME)?;
    bucket.create(LEARNER, name.clone()).await?;
    ensure!(
        !bucket.create(LEARNER, name.clone()).await?,
        "it ignores If-None-Match; use one with conditional writes"
    );
    ensure!(
        bucket.read(LEARNER).await? == name,
        "it has another learner; to replace that one, stop it and delete the object v1/{LEARNER}"
    );
    Ok(())
}

pub(super) async fn keep_manifest(bucket: &Bucket, node: &Node) {
    // Examples make the routes long, so they are written out only when they have been replaced.
    let content = || {
        ensure!(node.routing.fault().is_none(), "the learner's own cannot be read");
        Ok(Publication { routes: node.routing.snapshot().load_full(), adapters: adapters(node)? })
    };
    let put = async |Publication { routes, adapters }: &Publication| {
        let manifest = Manifest { routes: routes.to_vec(), adapters: adapters.clone() };
        put_manifest(bucket, node, &serde_json::to_vec(&manifest)?).await
    };
    keep(Chore::new("publish the routing", Some(node)), content, put).await;
}

struct Publication {
    routes: Arc<Vec<Route>>,
    adapters: Vec<Checkpoint>,
}

impl PartialEq for Publication {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.routes, &other.routes)
            && self.adapters.iter().map(|it| &it.id).eq(other.adapters.iter().map(|it| &it.id))
    }
}

pub(super) async fn keep_files(bucket: &Bucket, node: &Node) {
    let files = || {
        let files = |it: Checkpoint| {
            it.files
                .into_keys()
                .map(move |name| (file_key(&it.id, &name), node.store.folder().checkpoint(&it.id).join(name)))
        };
        Ok(BTreeMap::from_iter(adapters(node)?.into_iter().flat_map(files)))
    };
    let put = async |files: &BTreeMap<String, std::path::PathBuf>| {
        newest_unless_ahead(bucket, node, &bucket.list(MANIFESTS).await?).await?;
        let present = bucket.list(CHECKPOINTS).await?;
        for key in present.iter().filter(|key| !files.contains_key(*key)) {
            bucket.remove(key).await?;
        }
        for (key, path) in files.iter().filter(|(key, _)| !present.contains(key)) {
            let content =
                tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))?;
            bucket.create(key, content).await?;
        }
        Ok(())
    };
    keep(Chore::new("publish the adapters", Some(node)), files, put).await;
}

/// Puts what is `wanted` whenever that changes.
async fn keep<T: PartialEq>(
    mut chore: Chore<'_>,
    wanted: impl Fn() -> anyhow::Result<T>,
    put: impl AsyncFn(&T) -> anyhow::Result<()>,
) {
    let mut last: Option<(T, Instant)> = None;
    loop {
        let pass = async {
            let wanted = wanted()?;
            if last.as_ref().is_none_or(|(last, at)| *last != wanted || at.elapsed() >= CHECK_EVERY) {
                last = None;
                put(&wanted).await?;
                last = Some((wanted, Instant::now()));
            }
            Ok(())
        };
        tokio::time::sleep(if chore.succeeded(pass.await) { LOOK_EVERY } else { POLL_EVERY }).await;
    }
}

fn adapters(Node { store, routing, .. }: &Node) -> store::Result<Vec<Checkpoint>> {
    let needed = release::needed(store, routing)?.into_iter().map(|id| store.get::<Checkpoint>(id));
    Ok(needed
        .collect::<store::Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .filter(Checkpoint::is_adapter)
        .collect())
}

/// A learner that was restored from a backup would otherwise undo a later rollback.
async fn newest_unless_ahead(bucket: &Bucket, node: &Node, keys: &[String]) -> anyhow::Result<Option<Bytes>> {
    let Some(key) = keys.last() else { return Ok(None) };
    let content = bucket.read(key).await?;
    let routes = serde_json::from_slice::<Manifest>(&content).map(|it| it.routes).unwrap_or_default();
    for Release { id, at, target, .. } in routes.into_iter().filter_map(|route| route.last) {
        let own = node.routing.route(&target).last;
        let is_overruled = |own: &Release| own.id == id || own.by.is_some() && own.at > at;
        ensure!(
            own.as_ref().is_some_and(is_overruled) || node.store.get::<Release>(&id)?.is_some(),
            "the fleet's routing of {target} has a change that this learner lacks; \
             `promote`, `rollback` or `pin` by hand, or delete v1/{MANIFESTS}/ to put this one's in its place"
        );
    }
    Ok(Some(content))
}

/// Its number is above every earlier one, even in a bucket that was emptied.
async fn put_manifest(bucket: &Bucket, node: &Node, content: &[u8]) -> anyhow::Result<()> {
    let keys = bucket.list(MANIFESTS).await?;
    if newest_unless_ahead(bucket, node, &keys).await?.is_some_and(|newest| newest == content) {
        // By this later look no sidecar is reading them, and they may have an example that was erased.
        for key in keys.iter().rev().skip(1) {
            bucket.remove(key).await?;
        }
        return Ok(());
    }
    let newest: i64 = keys.last().and_then(|key| key.rsplit('/').next()?.parse().ok()).unwrap_or(0);
    let key = format!("{MANIFESTS}/{:020}", chrono::Utc::now().timestamp_micros().max(newest + 1));
    ensure!(bucket.create(&key, content.to_vec()).await?, "another learner wrote {key}; stop one");
    for key in keys.iter().rev().skip(MANIFESTS_KEPT - 1) {
        bucket.remove(key).await?;
    }
    Ok(())
}
