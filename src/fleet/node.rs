//! The parts of one process that its work for the fleet needs.

use std::sync::{Arc, Mutex};

use crate::config::Config;
use crate::llm::Models;
use crate::model::FleetReport;
use crate::release::LiveRouting;
use crate::schedule::Turns;
use crate::store::Store;
use crate::sync::lock;
use crate::telemetry::Metrics;

pub struct Node {
    pub store: Store,
    pub config: Arc<Config>,
    pub routing: Arc<LiveRouting>,
    pub models: Arc<Models>,
    pub turns: Arc<Turns>,
    pub metrics: Arc<Metrics>,
    /// Set while this is a running learner.
    pub fleet: Arc<Mutex<Option<FleetReport>>>,
}

impl Node {
    pub(super) fn report(&self, change: impl FnOnce(&mut FleetReport)) {
        change(lock(&self.fleet).get_or_insert_default());
    }
}
