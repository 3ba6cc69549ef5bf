//! The batches that have no checkpoint yet.

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::store::{Result, Store};

/// A worker that is alive renews its lease more often than this.
pub(super) const SILENCE: chrono::TimeDelta = chrono::TimeDelta::minutes(2);

/// A batch that has no checkpoint yet.
#[derive(Serialize, Deserialize)]
pub struct Training {
    pub batch: BatchId,
    #[serde(flatten)]
    pub target: Target,
    pub is_pilot: bool,
    /// False for a prompt or examples.
    pub needs_weights: bool,
    pub worker: Option<String>,
    /// None if any worker may take it now.
    pub leased_until: Option<Time>,
    /// Until the batch moves on.
    pub failure: Option<WorkerFailure>,
    /// Whether none has taken it, or that one has gone silent.
    pub lacks_worker: bool,
    pub last_step: Option<StepReport>,
    /// What is awaited, and since when.
    pub awaiting: Option<(String, Time)>,
}

/// Those of the method `examples`.
pub fn waiting_examples(store: &Store, among: impl Iterator<Item = BatchId>) -> Result<Vec<Batch>> {
    let mut waiting = Vec::new();
    for id in among {
        if store.get::<Lease>(&id)?.is_none() {
            waiting.extend(store.get::<Batch>(&id)?.filter(|batch| matches!(batch.method, Method::Examples)));
        }
    }
    Ok(waiting)
}

/// Oldest first.
pub fn untrained_batches(store: &Store) -> Result<Vec<Training>> {
    let mut batches = store.all().collect::<Result<Vec<Batch>>>()?;
    batches.sort_by_key(|batch| batch.created_at);
    let mut all = Vec::new();
    for Batch { id: batch, target, method, pilot, created_at, .. } in batches {
        let lease = store.get::<Lease>(&batch)?;
        let now = chrono::Utc::now();
        let leased_until = lease.as_ref().map(|it| it.expires_at).filter(|end| *end > now);
        let needs_worker = !matches!(method, Method::Examples);
        let lacks_worker = needs_worker
            && (leased_until.is_none() || lease.as_ref().is_some_and(|it| now - it.renewed_at > SILENCE));
        let failure = lease.as_ref().and_then(|it| it.failure.clone());
        let (worker, awaiting) = match lease {
            None if needs_worker => (None, Some(("a worker".into(), created_at))),
            None => (None, Some(("`curate` to choose the form of its examples".into(), created_at))),
            Some(lease) if lease.checkpoint.is_some() => continue,
            Some(lease) if lacks_worker => {
                let what = if failure.is_some() { "another try" } else { "word from its worker" };
                (Some(lease.worker), Some((what.into(), lease.renewed_at)))
            }
            Some(lease) => (Some(lease.worker), lease.awaiting),
        };
        let last_step = store.steps_of(&batch).next_back().transpose()?.map(|step| step.report);
        all.push(Training {
            batch,
            target,
            is_pilot: pilot.is_some(),
            needs_weights: needs_worker && !matches!(method, Method::Prompt { .. }),
            worker,
            leased_until,
            failure,
            lacks_worker,
            last_step,
            awaiting,
        });
    }
    Ok(all)
}
