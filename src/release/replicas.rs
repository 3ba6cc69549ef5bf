//! Keeps the proxy's knowledge of replicas fresh. It needs no store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::join_all;

use super::routing::LiveRouting;
use crate::config::Config;
use crate::llm::{self, ModelServer};
use crate::model::CheckpointId;
use crate::proxy::Replica;
use crate::telemetry::Metrics;

const TICK: Duration = Duration::from_millis(50);
/// Between two looks: while all is well, and while it is not.
const USUAL_PAUSE: Duration = Duration::from_secs(5);
const SHORT_PAUSE: Duration = Duration::from_millis(500);
const WARN_EVERY: Duration = Duration::from_mins(1);
const PATIENCE: Duration = Duration::from_secs(5);

/// By upstream, the adapters that calls may go to.
type InService = BTreeMap<Option<String>, BTreeSet<CheckpointId>>;

impl LiveRouting {
    /// Whether a replica answers, and lacks an adapter that is in service.
    pub fn has_unready_replica(&self) -> bool {
        let in_service = self.adapters_in_service();
        self.replicas.known().iter().any(|replica| !is_ready(replica, &in_service))
    }

    /// Runs for ever.
    pub async fn watch_replicas(&self, config: &Config, metrics: &Metrics) -> anyhow::Result<()> {
        let client = llm::client(PATIENCE)?;
        // By upstream. A name that fails to resolve once takes no replica away.
        let mut addresses = BTreeMap::<_, Vec<_>>::new();
        let mut warned_at = None::<Instant>;
        loop {
            let in_service = self.adapters_in_service();
            let mut faults = Vec::new();
            addresses.retain(|upstream, _| in_service.contains_key(upstream));
            for upstream in in_service.keys().filter(|name| config.has_replicas(name.as_deref())) {
                let found =
                    async { ModelServer::live(config, &client, upstream.as_deref())?.replicas().await };
                faults.extend(found.await.map(|found| addresses.insert(upstream.clone(), found)).err());
            }
            let looks = addresses
                .iter()
                .flat_map(|(upstream, all)| all.iter().map(move |it| (upstream.clone(), it.clone())));
            let looks = join_all(Vec::from_iter(looks).into_iter().map(look_at)).await;
            let count = looks.len();
            let known = Vec::from_iter(
                looks.into_iter().filter_map(|it| it.map_err(|fault| faults.push(fault)).ok()),
            );
            if let Some(fault) =
                faults.first().filter(|_| warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY))
            {
                tracing::warn!("a replica gets no call for an adapter: {fault:#}");
                warned_at = Some(Instant::now());
            }
            let ready = known.iter().filter(|replica| is_ready(replica, &in_service)).count();
            self.replicas.replace(known);
            metrics.replicas.set(count as i64);
            metrics.replicas_ready.set(ready as i64);
            let looked_at = Instant::now();
            let is_well = count > 0 && ready == count;
            while self.adapters_in_service() == in_service
                && looked_at.elapsed() < USUAL_PAUSE
                && (looked_at.elapsed() < SHORT_PAUSE || is_well && !self.replicas.take_doubt())
            {
                tokio::time::sleep(TICK).await;
            }
        }
    }

    fn adapters_in_service(&self) -> InService {
        let mut in_service = InService::new();
        for route in self.snapshot().load().iter() {
            let foundations = route.in_service().filter_map(|id| route.foundation(id));
            for checkpoint in foundations.filter(|id| !route.prompts.contains_key(*id)) {
                in_service.entry(route.target.upstream.clone()).or_default().insert(checkpoint.clone());
            }
        }
        in_service
    }
}

async fn look_at((upstream, server): (Option<String>, ModelServer)) -> anyhow::Result<Replica> {
    let listing = tokio::time::timeout(PATIENCE, server.models()).await.context("it does not answer");
    let cards = listing.and_then(|cards| Ok(cards?)).with_context(|| server.upstream.to_string())?;
    Ok(Replica { upstream, url: server.upstream, models: cards.into_iter().map(|it| it.id).collect() })
}

fn is_ready(replica: &Replica, in_service: &InService) -> bool {
    in_service.get(&replica.upstream).into_iter().flatten().all(|id| replica.models.contains(id.as_ref()))
}
