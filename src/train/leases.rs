//! Batches out, checkpoints in. Each request is safe to repeat.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use super::adapter::Adapter;
use super::queue::SILENCE;
use crate::model::*;
use crate::store::{Changes, Store, StoreError};
use crate::sync::lock;

const MOST_FAILURE_CHARS: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error("{0}")]
    NotYours(String),
    #[error("{0}")]
    BadCheckpoint(String),
    #[error("cannot save the checkpoint")]
    Disk(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Leases {
    store: Store,
    term: Duration,
    /// The last worker to ask this process for a batch.
    last_asker: Mutex<Option<(String, Time)>>,
}

impl Leases {
    pub fn new(store: Store, term: Duration) -> Self {
        Self { store, term, last_asker: Mutex::default() }
    }

    /// The last worker to ask for a batch, if that was lately.
    pub fn recent_worker(&self) -> Option<String> {
        let asker = lock(&self.last_asker).clone();
        asker.filter(|(_, at)| chrono::Utc::now() - *at <= SILENCE).map(|(worker, _)| worker)
    }

    /// Renews the worker's lease, or gives it the oldest batch that nobody holds, of one agent or of any.
    pub fn lease(
        &self,
        worker: &str,
        agent: Option<&str>,
        now: Time,
        awaiting: Option<(String, Time)>,
    ) -> Result<Option<Batch>, TrainError> {
        let _batches = self.store.hold_batches();
        *lock(&self.last_asker) = Some((worker.into(), now));
        let mut available = Vec::new();
        for batch in self.store.all::<Batch>() {
            let batch = batch?;
            if agent.is_some_and(|agent| agent != batch.target.agent)
                || matches!(batch.method, Method::Examples)
            {
                continue;
            }
            let lease = self.store.get::<Lease>(&batch.id)?;
            let is_own = lease.as_ref().is_some_and(|lease| lease.worker == worker);
            if lease.is_none_or(|lease| lease.checkpoint.is_none() && (is_own || lease.expires_at <= now)) {
                available.push((is_own, batch));
            }
        }
        let Some((is_own, batch)) =
            available.into_iter().min_by_key(|(is_own, batch)| (!is_own, batch.created_at))
        else {
            return Ok(None);
        };
        let worker = worker.into();
        let expires_at = now + self.term;
        let failure = self.store.get::<Lease>(&batch.id)?.and_then(|it| it.failure).filter(|_| is_own);
        self.store.put(&Lease {
            batch: batch.id.clone(),
            worker,
            expires_at,
            renewed_at: now,
            awaiting,
            checkpoint: None,
            failure,
        })?;
        if !is_own {
            // Another worker starts again from the parent.
            self.store.remove_steps(&batch.id)?;
            self.store.flush()?;
        }
        Ok(Some(batch))
    }

    /// A lease that ran out still counts, until another worker takes it.
    pub fn held(&self, batch: &BatchId, worker: &str) -> Result<(Batch, Lease), TrainError> {
        let batch: Batch = self.store.require(batch)?;
        let lease = self.store.get::<Lease>(&batch.id)?.filter(|lease| lease.worker == worker);
        let not_yours =
            || TrainError::NotYours(format!("worker {worker:?} does not hold the lease of {}", batch.id));
        let lease = lease.ok_or_else(not_yours)?;
        Ok((batch, lease))
    }

    /// A step that is reported again counts once.
    pub fn report(&self, batch: &BatchId, report: StepReport) -> Result<(), TrainError> {
        let _batches = self.store.hold_batches();
        let (_, lease) = self.held(batch, &report.worker)?;
        if lease.checkpoint.is_none() {
            // A worker that resumes reports its old steps again, and may then fail at the same one.
            let last = self.store.steps_of(batch).next_back().transpose()?;
            if lease.failure.is_some() && last.is_none_or(|last| last.report.step < report.step) {
                self.store.put(&Lease { failure: None, ..lease })?;
            }
            self.store.put(&TrainingStep { batch: batch.clone(), at: chrono::Utc::now(), report })?;
        }
        Ok(self.store.flush()?)
    }

    /// Ends the lease, so that the batch need not wait for a worker that has given up.
    pub fn report_failure(
        &self,
        batch: &BatchId,
        worker: &str,
        message: &str,
        now: Time,
    ) -> Result<(), TrainError> {
        let _batches = self.store.hold_batches();
        let (_, lease) = self.held(batch, worker)?;
        if lease.checkpoint.is_none() {
            let message = message.trim().chars().take(MOST_FAILURE_CHARS).collect();
            let failure = Some(WorkerFailure { worker: worker.into(), message, at: now });
            self.store.put(&Lease { failure, expires_at: now, renewed_at: now, awaiting: None, ..lease })?;
        }
        Ok(self.store.flush()?)
    }

    /// `has_parent` is false if the trainer started from the base model, whatever the batch said.
    pub fn register(
        &self,
        batch: &BatchId,
        worker: &str,
        adapter: &Adapter,
        has_parent: bool,
    ) -> Result<Checkpoint, TrainError> {
        adapter.check().map_err(TrainError::BadCheckpoint)?;
        let files = adapter.files().map(|(name, content)| (name.to_owned(), sha256(content)));
        self.finish(batch, worker, adapter.checkpoint_id(batch), |checkpoint| {
            for (name, content) in adapter.files() {
                self.store
                    .folder()
                    .replace(&self.store.folder().checkpoint(&checkpoint.id).join(name), content)?;
            }
            let parent = checkpoint.parent.filter(|_| has_parent);
            Ok(Checkpoint { parent, base: adapter.base(), files: files.into(), ..checkpoint })
        })
    }

    pub fn register_prompt(
        &self,
        batch: &BatchId,
        worker: &str,
        prompt: Prompt,
    ) -> Result<Checkpoint, TrainError> {
        self.finish(batch, worker, CheckpointId::of(&(batch, &prompt)), |blank| {
            Ok(Checkpoint { prompt: Some(prompt), ..blank })
        })
    }

    /// A batch gets one checkpoint.
    fn finish(
        &self,
        batch: &BatchId,
        worker: &str,
        id: CheckpointId,
        fill: impl FnOnce(Checkpoint) -> Result<Checkpoint, TrainError>,
    ) -> Result<Checkpoint, TrainError> {
        let _batches = self.store.hold_batches();
        let (batch, mut lease) = self.held(batch, worker)?;
        match &lease.checkpoint {
            Some(registered) if *registered == id => return Ok(self.store.require(id)?),
            Some(registered) => {
                return Err(TrainError::NotYours(format!("{} already gave {registered}", batch.id)));
            }
            None => lease.checkpoint = Some(id.clone()),
        }

        let checkpoint = fill(blank_checkpoint(id, batch))?;
        let mut changes = Changes::default();
        changes.put(&checkpoint);
        changes.put(&Lease { failure: None, ..lease });
        self.store.commit(changes)?;
        self.store.flush()?;
        Ok(checkpoint)
    }
}

/// No worker holds such a batch. Its lease only shows that it is trained.
pub(super) fn register_examples(
    store: &Store,
    batch: &BatchId,
    choice: ExampleChoice,
    entries: Vec<(TaskId, ExampleEntry)>,
) -> Result<Checkpoint, StoreError> {
    let _batches = store.hold_batches();
    let id = CheckpointId::of(&(batch, choice.chosen.form));
    let checkpoint =
        Checkpoint { examples: Some(choice), ..blank_checkpoint(id.clone(), store.require(batch)?) };
    let mut changes = Changes::default();
    for (task, entry) in entries {
        changes.put(&StoredExample { checkpoint: id.clone(), task, entry });
    }
    changes.put(&checkpoint);
    changes.put(&Lease {
        batch: batch.clone(),
        worker: Job::Curate.to_string(),
        expires_at: checkpoint.created_at,
        renewed_at: checkpoint.created_at,
        awaiting: None,
        checkpoint: Some(id),
        failure: None,
    });
    store.commit(changes)?;
    store.flush()?;
    Ok(checkpoint)
}

fn blank_checkpoint(id: CheckpointId, batch: Batch) -> Checkpoint {
    Checkpoint {
        id,
        target: batch.target,
        version: batch.version,
        parent: batch.parent,
        batch: batch.id,
        created_at: chrono::Utc::now(),
        rolled_back: false,
        base: None,
        files: BTreeMap::new(),
        prompt: None,
        examples: None,
        is_pilot: batch.pilot.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(rank: u8) -> Adapter {
        Adapter { config: format!(r#"{{"r": {rank}}}"#).into(), weights: b"\x02\0\0\0\0\0\0\0{}"[..].into() }
    }

    fn queue_batch(store: &Store, created_at: Time) -> BatchId {
        let batch = Batch {
            id: BatchId::fresh(),
            target: Target { agent: "agent".into(), upstream: None, model: "base".into() },
            version: None,
            parent: None,
            tasks: Vec::new(),
            rehearsal: Vec::new(),
            method: Method::Grpo,
            pilot: None,
            created_at,
        };
        store.put(&batch).unwrap();
        batch.id
    }

    #[test]
    fn a_batch_is_not_withdrawn_while_its_checkpoint_is_written() {
        let (store, _folder) = Store::temporary();
        let created_at = chrono::Utc::now();
        let id = queue_batch(&store, created_at);
        let leases = Leases::new(store.clone(), Duration::from_secs(10));
        leases.lease("a", None, created_at, None).unwrap();
        std::thread::scope(|scope| {
            let write = |checkpoint| {
                scope.spawn(|| store.withdraw_batches_if(|_| true).unwrap());
                std::thread::sleep(Duration::from_millis(100));
                Ok(checkpoint)
            };
            leases.finish(&id, "a", CheckpointId::fresh(), write).unwrap();
        });
        assert!(store.get::<Batch>(&id).unwrap().is_some());
    }

    #[test]
    fn a_batch_has_one_holder_at_a_time_and_one_checkpoint() {
        let (store, _folder) = Store::temporary();
        let start = chrono::Utc::now();
        let id = queue_batch(&store, start);
        let leases = Leases::new(store, Duration::from_secs(10));
        let gets = |worker, second| {
            leases.lease(worker, Some("agent"), start + Duration::from_secs(second), None).unwrap().is_some()
        };
        assert!(leases.lease("a", Some("other"), start, None).unwrap().is_none());
        assert_eq!(
            [gets("a", 0), gets("b", 1), gets("a", 9), gets("b", 18), gets("b", 19), gets("a", 20)],
            [true, false, true, false, true, false]
        );

        assert!(matches!(leases.register(&id, "a", &adapter(1), true), Err(TrainError::NotYours(_))));
        let checkpoint = leases.register(&id, "b", &adapter(1), true).unwrap();
        assert_eq!(leases.register(&id, "b", &adapter(1), true).unwrap().id, checkpoint.id);
        assert!(matches!(leases.register(&id, "b", &adapter(2), true), Err(TrainError::NotYours(_))));
        assert!(!gets("b", 21) && !gets("a", 99));
    }
}
