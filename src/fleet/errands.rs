//! Feedback and erasure that wait for the learner to have the calls.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Chore, POLL_EVERY};
use crate::model::{Errand, ErrandRequest, Given};
use crate::ops;
use crate::record::{FeedbackError, Recorder};
use crate::schedule::Runner;
use crate::store::{self, StoreError, lock};

/// How long feedback waits for a call that a silent sidecar may hold.
const KEPT_FOR: TimeDelta = TimeDelta::days(1);

/// A sidecar's goes with its next segment. It is on the disk when this ends.
pub fn queue(Runner { store, config, .. }: &Runner, errand: &Errand) -> store::Result<()> {
    match config.is_fleet_sidecar() {
        true => store.archive().write(|_, changes| Ok(changes.put(errand)))?,
        false => store.put(errand)?,
    }
    store.flush()
}

/// An erasure waits for a running job, and feedback does not wait for that.
pub(super) async fn keep_running(runner: &Arc<Runner>, recorder: &Arc<Recorder>) {
    let keep = async |work, is_erasure: bool| {
        let mut chore = Chore::new(work, Some(runner));
        loop {
            chore.succeeded(run_due(runner, recorder, is_erasure).await);
            tokio::time::sleep(POLL_EVERY).await;
        }
    };
    tokio::join!(
        keep("take in the sidecars' feedback", false),
        keep("erase what a sidecar was asked to", true)
    );
}

async fn run_due(runner: &Arc<Runner>, recorder: &Arc<Recorder>, is_erasure: bool) -> anyhow::Result<()> {
    let Some(until) = lock(&runner.fleet).as_ref().and_then(|report| report.complete_until) else {
        return Ok(());
    };
    let mut due = runner.store.all().collect::<store::Result<Vec<Errand>>>()?;
    due.retain(|it| it.at <= until && matches!(it.request, ErrandRequest::Forget(_)) == is_erasure);
    if due.is_empty() {
        return Ok(());
    }
    let turn = if is_erasure { Some(runner.take_every_turn().await) } else { None };
    let (runner, recorder) = (runner.clone(), recorder.clone());
    let run = move || {
        let (_turn, Runner { store, config, .. }) = (turn, &*runner);
        for Errand { id, at, request } in due {
            match request {
                ErrandRequest::Forget(subject) => {
                    let trained = ops::forget(store, &recorder, &[subject].into())?.checkpoints;
                    trained.iter().for_each(|id| {
                        tracing::warn!("{id} was trained on what a sidecar was asked to forget")
                    });
                }
                ErrandRequest::Feedback(given) => {
                    let score = given.score.or(given
                        .outcome
                        .as_ref()
                        .and_then(|it| config.outcomes.get(it))
                        .copied());
                    match recorder.give_feedback(&Given { score, ..given }) {
                        Err(FeedbackError::Store(StoreError::Missing { .. })) if until - at < KEPT_FOR => {
                            continue;
                        }
                        Err(
                            error @ (FeedbackError::Invalid(_)
                            | FeedbackError::Store(StoreError::Missing { .. })),
                        ) => {
                            tracing::warn!("some feedback is dropped: {error}");
                        }
                        given => drop(given?),
                    }
                }
            }
            store.remove::<Errand>(id)?;
        }
        Ok(())
    };
    tokio::task::spawn_blocking(run).await?
}
