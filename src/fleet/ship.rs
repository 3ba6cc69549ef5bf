//! A sidecar's segments go to the bucket, and then from its disk.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::TimeDelta;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::bucket::Bucket;
use super::chore::{Chore, POLL_EVERY};
use super::deferred;
use super::node::Node;
use super::roster::{Mark, SEGMENTS};
use crate::model::{DeferredRequest, Time};

/// The name of the store's secret that the learner knows it by.
const NAME: &str = "fleet-sidecar";
/// A call that has ended is in the store within this.
const RECORDING_DELAY: TimeDelta = TimeDelta::seconds(1);

pub struct Shipper<'a> {
    pub bucket: &'a Bucket,
    pub node: &'a Arc<Node>,
    /// Before the proxy took its first call.
    pub started_at: Time,
}

impl Shipper<'_> {
    /// An erasure does not wait for the next turn.
    pub async fn keep_shipping(&self, every: Duration) {
        let mut shipping = Chore::new("ship calls", None);
        loop {
            let mut is_shipped = shipping.succeeded(self.ship(false).await);
            // Sealing at each try would leave a tiny segment for each second of an outage.
            while !is_shipped {
                tokio::time::sleep(POLL_EVERY).await;
                is_shipped = shipping.succeeded(self.probe().await);
            }
            let due = Instant::now() + every;
            while Instant::now() < due && self.node.store.count::<DeferredRequest>() == 0 {
                tokio::time::sleep_until(due.min(Instant::now() + POLL_EVERY)).await;
            }
        }
    }

    /// Once every call is recorded. The learner then waits for this sidecar no more.
    pub async fn ship_last(&self) {
        if let Err(error) = self.ship(true).await {
            tracing::warn!("some calls stay in the data folder until the next start: {error:#}");
        }
    }

    /// An early mark promises nothing, and has the learner wait for what follows.
    async fn probe(&self) -> anyhow::Result<()> {
        let name = self.name().await?;
        self.bucket.create(&Mark::default().key(&name), Vec::new()).await?;
        self.ship(false).await
    }

    async fn ship(&self, is_last: bool) -> anyhow::Result<()> {
        let name = self.name().await?;
        let store = self.node.store.clone();
        let until = chrono::Utc::now() - if is_last { TimeDelta::zero() } else { RECORDING_DELAY };
        // It must come after the last mark of the process before.
        let until = until.max(self.started_at);
        let erasures = store.all().collect::<Result<Vec<DeferredRequest>, _>>()?;
        erasures.iter().try_for_each(|deferred| deferred::put_in_segment(&store, deferred))?;
        for path in spawn_blocking(move || store.seal_for_shipping()).await?? {
            let file = path.file_name().unwrap_or_default().display();
            let content =
                tokio::fs::read(&path).await.with_context(|| format!("cannot read {}", path.display()))?;
            self.bucket.create(&format!("{SEGMENTS}/{name}/{file}"), content).await?;
            let store = self.node.store.clone();
            spawn_blocking(move || store.remove_shipped(&path)).await??;
        }
        erasures.iter().try_for_each(|deferred| self.node.store.remove::<DeferredRequest>(&deferred.id))?;
        self.bucket.create(&Mark { until, is_last }.key(&name), Vec::new()).await?;
        self.node.metrics.fleet_synced.set(until.timestamp());
        Ok(())
    }

    async fn name(&self) -> anyhow::Result<String> {
        let store = self.node.store.clone();
        Ok(spawn_blocking(move || store.secret(NAME)).await??)
    }
}
