//! A sidecar takes its routing from the bucket. It needs no store for that.

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwapOption;

use super::bucket::Bucket;
use super::chore::{Chore, POLL_EVERY};
use super::publish::MANIFESTS;
use crate::model::Manifest;
use crate::release::LiveRouting;

#[derive(Default)]
pub struct Follower {
    /// None until the bucket has given one.
    pub(super) manifest: ArcSwapOption<Manifest>,
}

impl Follower {
    /// Without a newer one, the last routing stands.
    pub async fn keep_following(&self, bucket: &Bucket, routing: &LiveRouting) {
        let mut following = Chore::new("follow the routing", None);
        let mut followed = None;
        loop {
            let pass = async {
                let newest = bucket.list(MANIFESTS).await?.pop();
                let Some(key) = newest.filter(|key| followed.as_ref() != Some(key)) else { return Ok(()) };
                let manifest = serde_json::from_slice::<Manifest>(&bucket.read(&key).await?);
                let manifest = Arc::new(
                    manifest.with_context(|| format!("{key} is damaged, or is for a newer sidecar"))?,
                );
                self.manifest.store(Some(manifest.clone()));
                routing
                    .follow(&manifest.routes)
                    .context("it applies, but cannot be kept for the next start")?;
                followed = Some(key);
                Ok(())
            };
            following.succeeded(pass.await);
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}
