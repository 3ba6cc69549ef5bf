//! Feedback and erasure that wait for the learner to have the calls.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Chore, POLL_EVERY};
use crate::model::{Call, Episode, Erasure, Errand, ErrandRequest, Given};
use crate::ops;
use crate::record::{FeedbackError, Recorder};
use crate::schedule::Runner;
use crate::store::{self, Store, lock};

/// How long feedback waits for a call that a silent sidecar may hold.
const KEPT_FOR: TimeDelta = TimeDelta::days(1);

/// It is on the disk when this ends. A sidecar's feedback goes with its next segment. Its erasures wait in
/// the state until they are shipped, since retention may remove a segment.
pub fn queue(Runner { store, config, .. }: &Runner, errand: &Errand) -> store::Result<()> {
    match errand.request {
        ErrandRequest::Feedback(_) if config.is_fleet_sidecar() => put_in_segment(store, errand)?,
        _ => store.put(errand)?,
    }
    store.flush()
}

pub(super) fn put_in_segment(store: &Store, errand: &Errand) -> store::Result<()> {
    store.archive().write(|_, changes| {
        changes.put(errand);
        Ok(())
    })
}

/// An erasure waits for its turn, and feedback does not wait for that.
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
    let turn = if is_erasure { Some(runner.take_every_turn("an erasure").await?) } else { None };
    let (runner, recorder) = (runner.clone(), recorder.clone());
    let run = move || {
        let (_turn, store) = (turn, &runner.store);
        let mut has_erased = false;
        for errand in due {
            let is_erased = is_about_the_erased(store, &errand)?;
            let Errand { id, at, request } = errand;
            match request {
                _ if is_erased => has_erased = true,
                ErrandRequest::Forget(subjects) => {
                    for id in ops::forget(store, &recorder, &subjects)?.checkpoints {
                        tracing::warn!("{id} was trained on what a sidecar was asked to forget");
                    }
                }
                ErrandRequest::Feedback(given) if has_subject(store, &given)? => {
                    give(&runner, &recorder, given)?
                }
                ErrandRequest::Feedback(given) if store.erasure(subject(&given))?.is_some() => {
                    has_erased = true
                }
                ErrandRequest::Feedback(_) if until - at < KEPT_FOR => continue,
                ErrandRequest::Feedback(given) => {
                    tracing::warn!("feedback is dropped, as {:?} never came", subject(&given))
                }
            }
            store.remove::<Errand>(id)?;
        }
        if has_erased {
            store.scrub()?;
        }
        Ok(())
    };
    tokio::task::spawn_blocking(run).await?
}

/// Whether it is feedback, which may quote a user, on a call or an episode that was erased.
pub(super) fn is_about_the_erased(store: &Store, errand: &Errand) -> store::Result<bool> {
    let ErrandRequest::Feedback(given) = &errand.request else { return Ok(false) };
    // A label may be used again after its episode was erased.
    let covers_it = |erasure: Erasure| given.call.is_some() || erasure.at >= errand.at;
    Ok(store.erasure(subject(given))?.is_some_and(covers_it) && !has_subject(store, given)?)
}

fn subject(given: &Given) -> &str {
    given.call.as_deref().or(given.episode.as_deref()).unwrap_or_default()
}

/// By id alone, since a search by name reads every episode.
fn has_subject(store: &Store, given: &Given) -> store::Result<bool> {
    Ok(match given.call {
        Some(_) => store.archive().get::<Call>(subject(given))?.is_some(),
        None => store.archive().get::<Episode>(subject(given))?.is_some(),
    })
}

fn give(runner: &Runner, recorder: &Recorder, given: Given) -> store::Result<()> {
    let of_outcome = given.outcome.as_ref().and_then(|outcome| runner.config.outcomes.get(outcome));
    match recorder.give_feedback(&Given { score: given.score.or(of_outcome.copied()), ..given }) {
        Err(FeedbackError::Store(error)) => return Err(error),
        Err(FeedbackError::Invalid(fault)) => tracing::warn!("feedback is dropped: {fault}"),
        Ok(_) => {}
    }
    Ok(())
}
