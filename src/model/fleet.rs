//! What passes between a fleet's sidecars and its learner, besides calls.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Checkpoint, FeedbackRequest, Route, Time};

/// A request that only the learner can carry out, once it has the calls from before.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeferredRequest {
    /// It sorts by time.
    pub id: String,
    pub at: Time,
    pub request: DeferredAction,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeferredAction {
    /// Redacted, and with ids for names.
    Feedback(FeedbackRequest),
    /// An episode's id or a user's key, and the ids of what the sidecar itself erased by that.
    Forget(BTreeSet<String>),
}

impl DeferredRequest {
    pub fn new(request: DeferredAction) -> Self {
        Self { id: uuid::Uuid::now_v7().simple().to_string(), at: chrono::Utc::now(), request }
    }
}

/// What the learner publishes.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub routes: Vec<Route>,
    /// The adapters that model servers should hold.
    pub adapters: Vec<Checkpoint>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FleetReport {
    /// The learner has every call that ended before this, but for those of sidecars that have gone silent.
    pub complete_until: Option<Time>,
    pub sidecars: usize,
    /// By what cannot be done.
    pub faults: BTreeMap<String, String>,
}
