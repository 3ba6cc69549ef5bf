//! The learner takes in each sidecar's calls, in the order in which they ended.
//!
//! A segment leaves the bucket once all its calls are on the learner's disk. After a crash it is read
//! again, and a call that is there already is passed over.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::bucket::Bucket;
use super::chore::{Chore, POLL_EVERY};
use super::deferred;
use super::node::Node;
use super::roster::{MARKS, Roster, SEGMENTS, by_sidecar};
use crate::config::Fleet;
use crate::model::{Call, DeferredRequest, Preamble, Time};
use crate::record::{Arrival, Recorder};
use crate::store::{self, Archive, StoreError};
use crate::sync::lock;

const DAMAGED: &str = "damaged";

struct Ingest {
    bucket: Bucket,
    node: Arc<Node>,
    recorder: Arc<Recorder>,
    max_delay: Duration,
    roster: Roster,
    /// By sidecar, its oldest segment.
    open: BTreeMap<String, Shipment>,
}

struct Shipment {
    key: String,
    archive: Archive,
    next: Option<Arrival>,
    later: Box<dyn Iterator<Item = store::Result<Arrival>> + Send>,
}

pub(super) async fn keep_ingesting(
    bucket: &Bucket,
    settings: &Fleet,
    node: &Arc<Node>,
    recorder: &Arc<Recorder>,
) {
    let ingest = Arc::new(Mutex::new(Ingest {
        bucket: bucket.clone(),
        node: node.clone(),
        recorder: recorder.clone(),
        max_delay: settings.max_delay,
        roster: Roster::default(),
        open: BTreeMap::new(),
    }));
    let mut ingesting = Chore::new("take in the sidecars' calls", Some(node));
    loop {
        let own = ingest.clone();
        let runtime = Handle::current();
        let started = Instant::now();
        let round = tokio::task::spawn_blocking(move || runtime.block_on(lock(&own).round()));
        let has_succeeded = ingesting.succeeded(round.await.map_err(Into::into).flatten());
        tokio::time::sleep(POLL_EVERY).await;
        if !has_succeeded {
            let mut ingest = lock(&ingest);
            ingest.open.clear();
            ingest.roster.excuse(started.elapsed());
        }
    }
}

impl Ingest {
    async fn round(&mut self) -> anyhow::Result<()> {
        let now = chrono::Utc::now();
        let marks = by_sidecar(self.bucket.list(MARKS).await?);
        let mut segments = by_sidecar(self.bucket.list(SEGMENTS).await?);
        let horizon = self.roster.update(marks, &segments, self.max_delay, Instant::now());
        let until = horizon.until.unwrap_or(now).min(now);
        self.node.metrics.fleet_sidecars.set(horizon.sidecars as i64);
        self.node.report(|report| report.sidecars = horizon.sidecars);

        for (sidecar, keys) in &mut segments {
            keys.retain(|key| self.open.get(sidecar).is_none_or(|open| open.key != *key));
            keys.reverse();
            self.move_on(sidecar, keys).await?;
        }
        while let Some(sidecar) = self.earliest_before(until) {
            self.take_next(&sidecar)?;
            self.move_on(&sidecar, segments.entry(sidecar.clone()).or_default()).await?;
        }
        if until > Time::default() {
            self.node.metrics.fleet_synced.set(until.timestamp());
            self.node.report(|report| report.complete_until = Some(until));
        }
        for key in horizon.spent_marks {
            self.bucket.remove(&key).await?;
        }
        Ok(())
    }

    fn earliest_before(&self, until: Time) -> Option<String> {
        let heads =
            self.open.iter().filter_map(|(sidecar, open)| Some((open.next.as_ref()?.ended_at, sidecar)));
        heads.min().filter(|(at, _)| *at <= until).map(|(_, sidecar)| sidecar.clone())
    }

    fn take_next(&mut self, sidecar: &str) -> anyhow::Result<()> {
        let Some(Shipment { archive, next, later, .. }) = self.open.get_mut(sidecar) else { return Ok(()) };
        let is_new = next.as_ref().map(|arrival| self.recorder.take_in(archive, arrival)).transpose()?;
        self.node.metrics.calls_recorded.inc_by(u64::from(is_new == Some(true)));
        *next = later.next().transpose()?;
        Ok(())
    }

    /// Finishes and opens the sidecar's segments until one has a call left. The last of the `keys` is next.
    async fn move_on(&mut self, sidecar: &str, keys: &mut Vec<String>) -> anyhow::Result<()> {
        while self.open.get(sidecar).is_none_or(|open| open.next.is_none()) {
            if let Some(Shipment { key, archive, .. }) = self.open.remove(sidecar) {
                for deferred in archive.all::<DeferredRequest>() {
                    let deferred = deferred?;
                    if !deferred::is_about_the_erased(&self.node.store, &deferred)? {
                        self.node.store.put(&deferred)?;
                    }
                }
                self.node.store.flush()?;
                self.bucket.remove(&key).await?;
            }
            let Some(key) = keys.pop() else { break };
            if let Some(shipment) = self.fetch(key).await? {
                self.open.insert(sidecar.into(), shipment);
            }
        }
        Ok(())
    }

    /// One that cannot be read is moved aside, so that it holds up no other.
    async fn fetch(&self, key: String) -> anyhow::Result<Option<Shipment>> {
        let content = self.bucket.read(&key).await?;
        let open = |archive: Archive| {
            let checks = [check::<Arrival>, check::<Call>, check::<Preamble>, check::<DeferredRequest>];
            checks.iter().try_for_each(|check| check(&archive))?;
            let mut later = Box::new(archive.all());
            Ok(Shipment { key: key.clone(), next: later.next().transpose()?, archive, later })
        };
        match self.node.store.open_shipped(&content).and_then(open) {
            Err(StoreError::Damaged { source, .. }) => {
                self.bucket.create(&format!("{DAMAGED}/{key}"), content).await?;
                self.bucket.remove(&key).await?;
                let fault = format!(
                    "{source}; it is under {DAMAGED}/ in the bucket, and a newer learner may read it"
                );
                tracing::error!("cannot read {key}: {fault}");
                self.node.report(|report| drop(report.faults.insert("read a segment".into(), fault)));
                Ok(None)
            }
            opened => Ok(Some(opened?)),
        }
    }
}

fn check<T: store::Archived>(archive: &Archive) -> store::Result<()> {
    archive.all::<T>().try_for_each(|record| record.map(drop))
}
