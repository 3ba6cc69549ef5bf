//! Keeps the proxy's knowledge of replicas fresh. It needs no store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::LiveRouting;
use crate::config::Config;
use crate::llm::{self, ModelServer};
use crate::model::CheckpointId;
use crate::proxy::Replica;
use crate::telemetry::Metrics;

const TICK: Duration = Duration::from_millis(50);
/// Between two looks: while all is well, and while it is not.
const USUAL_PAUSE: Duration = Duration::from_secs(5);
const SHORT_PAUSE: Duration = Duration::from_millis(500);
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
        loop {
            let (in_service, mut count, mut known) = (self.adapters_in_service(), 0, Vec::new());
            for upstream in in_service.keys() {
                // Whoever loads checkpoints reports these faults.
                let server = ModelServer::live(config, &client, upstream.as_deref()).ok();
                let Some(server) = server.filter(|it| it.adapters.has_replicas()) else { continue };
                let replicas = server.replicas().await.unwrap_or_default();
                count += replicas.len();
                known.extend(
                    join_all(replicas.into_iter().map(|it| look_at(upstream, it)))
                        .await
                        .into_iter()
                        .flatten(),
                );
            }
            let ready = known.iter().filter(|replica| is_ready(replica, &in_service)).count();
            self.replicas.replace(known);
            metrics.replicas.set(count as i64);
            metrics.replicas_ready.set(ready as i64);
            let (looked_at, is_well) = (Instant::now(), count > 0 && ready == count);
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
            for checkpoint in route.in_service().filter(|id| !route.prompts.contains_key(*id)) {
                in_service.entry(route.target.upstream.clone()).or_default().insert(checkpoint.clone());
            }
        }
        in_service
    }
}

async fn look_at(upstream: &Option<String>, server: ModelServer) -> Option<Replica> {
    let cards = tokio::time::timeout(PATIENCE, server.models()).await.ok()?.ok()?;
    Some(Replica {
        upstream: upstream.clone(),
        url: server.upstream,
        models: cards.into_iter().map(|it| it.id).collect(),
    })
}

fn is_ready(replica: &Replica, in_service: &InService) -> bool {
    in_service.get(&replica.upstream).into_iter().flatten().all(|id| replica.models.contains(id.as_ref()))
}
