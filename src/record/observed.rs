//! A call as the recorder takes it in.

use serde::{Deserialize, Serialize};

use super::abridging::Omitted;
use super::held::HeldHistory;
use crate::model::{Api, Arm, CallId, CheckpointId, Outcome, Time};
use crate::wire::{Reply, Request};

/// A parsed call, from the proxy or from a log.
pub(super) struct Observed {
    pub id: CallId,
    pub at: Time,
    /// None for an imported call.
    pub ended_at: Option<Time>,
    pub canary: Option<InCanary>,
    /// Whether a later call might name this one's reply, and not repeat it.
    pub is_continued_by_id: bool,
    pub agent: String,
    pub upstream: Option<String>,
    pub api: Option<Api>,
    pub checkpoint: Option<CheckpointId>,
    /// As a call stores it.
    pub span: Option<String>,
    pub label: Option<String>,
    pub trace_id: Option<String>,
    pub parent_call: Option<String>,
    /// The caller's own keys, to mask if a body repeats them.
    pub credentials: Vec<String>,
    pub request: Request,
    /// What was left out of the request, because earlier ones had it.
    pub omitted: Option<Omitted>,
    /// The start of the request, if the provider holds that and it has not been read from the archive.
    pub held: Option<HeldHistory>,
    pub reply: Reply,
    pub outcome: Outcome,
}

/// A call's side of a canary, and how it went there.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct InCanary {
    pub arm: Arm,
    pub erred: bool,
    pub strayed: bool,
}
