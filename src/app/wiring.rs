//! Makes the parts that work on an open store, and joins them.

use std::sync::Arc;

use crate::api::Services;
use crate::config::Config;
use crate::fleet::Node;
use crate::llm::{Models, Throttle};
use crate::plugin::Plugins;
use crate::record::Recorder;
use crate::release::LiveRouting;
use crate::rollout::Environment;
use crate::schedule::{Runner, Stages, Turns, Upkeep};
use crate::status::{Counter, Notifier};
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::train::Leases;

pub(super) fn services(
    config: Config,
    store: Store,
    routing: Arc<LiveRouting>,
    metrics: Arc<Metrics>,
) -> anyhow::Result<Services> {
    let config = Arc::new(config);
    let recorder = Recorder::new(store.clone(), &config.privacy);
    let recorder = if config.is_fleet_sidecar() { recorder.for_shipping()? } else { recorder };
    routing.settle(&store)?;
    // An erasure may have been cut short. A fleet's sidecar has its examples from the learner.
    if !config.is_fleet_sidecar()
        && let Err(error) = routing.drop_erased_examples(&store)
    {
        tracing::warn!("cannot bring the routing's examples up to date: {error:#}");
    }
    let models = Models::new(&config, store.clone(), Arc::new(Throttle::new(metrics.clone())));
    let stages = Stages {
        store: store.clone(),
        config: config.clone(),
        routing: routing.clone(),
        plugins: Arc::new(Plugins::new(config.clone(), store.clone(), models)),
        environment: Arc::new(Environment::new(store.clone(), config.clone())),
        progress: Arc::default(),
        cycles: Arc::default(),
    };
    let turns = Arc::<Turns>::default();
    Ok(Services {
        runner: Arc::new(Runner::new(stages.clone(), turns.clone(), metrics.clone())?),
        recorder: Arc::new(recorder),
        leases: Arc::new(Leases::new(store.clone(), config.train.lease)),
        counter: Arc::new(Counter::new(store.clone(), config.clone())),
        plugins: stages.plugins.clone(),
        environment: stages.environment.clone(),
        progress: stages.progress.clone(),
        cycles: stages.cycles.clone(),
        losses: Arc::default(),
        fleet: Arc::default(),
        webhook_fault: Arc::default(),
        store,
        config,
        metrics,
        routing,
        turns,
        stages,
    })
}

pub(super) fn upkeep(services: &Services) -> Arc<Upkeep> {
    let Services { stages, turns, losses, metrics, .. } = services.clone();
    Upkeep::new(stages, turns, losses, metrics)
}

pub(super) fn notifier(services: &Services, admin_url: &str) -> Notifier {
    let Services { store, config, routing, plugins, counter, webhook_fault, .. } = services.clone();
    Notifier { store, config, routing, plugins, counter, fault: webhook_fault, admin_url: admin_url.into() }
}

pub(super) fn fleet_node(services: &Services) -> Arc<Node> {
    let Services { store, config, routing, plugins, turns, metrics, fleet, .. } = services.clone();
    Arc::new(Node { store, config, routing, models: plugins.models.clone(), turns, metrics, fleet })
}
