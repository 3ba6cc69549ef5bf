//! Feedback and erasure that wait for the learner to have the calls.

use std::sync::Arc;

use chrono::TimeDelta;

use super::chore::{Chore, POLL_EVERY};
use super::node::Node;
use crate::config::Config;
use crate::model::{Call, DeferredAction, DeferredRequest, Episode, Erasure, FeedbackRequest};
use crate::privacy;
use crate::record::{FeedbackError, Recorder};
use crate::store::{self, Store};
use crate::sync::lock;

/// How long feedback waits for a call that a silent sidecar may hold.
const KEPT_FOR: TimeDelta = TimeDelta::days(1);

/// It is on the disk when this ends. A sidecar's feedback goes with its next segment. Its erasures wait in
/// the state until they are shipped, since retention may remove a segment.
pub fn queue(store: &Store, config: &Config, deferred: &DeferredRequest) -> store::Result<()> {
    match deferred.request {
        DeferredAction::Feedback(_) if config.is_fleet_sidecar() => put_in_segment(store, deferred)?,
        _ => store.put(deferred)?,
    }
    store.flush()
}

pub(super) fn put_in_segment(store: &Store, deferred: &DeferredRequest) -> store::Result<()> {
    store.archive().write(|transaction| {
        transaction.put(deferred);
        Ok(())
    })
}

/// An erasure waits for its turn, and feedback does not wait for that.
pub(super) async fn keep_running(node: &Arc<Node>, recorder: &Arc<Recorder>) {
    let keep = async |work, is_erasure: bool| {
        let mut chore = Chore::new(work, Some(node));
        loop {
            chore.succeeded(run_due(node, recorder, is_erasure).await);
            tokio::time::sleep(POLL_EVERY).await;
        }
    };
    tokio::join!(
        keep("take in the sidecars' feedback", false),
        keep("erase what a sidecar was asked to", true)
    );
}

async fn run_due(node: &Arc<Node>, recorder: &Arc<Recorder>, is_erasure: bool) -> anyhow::Result<()> {
    let Some(until) = lock(&node.fleet).as_ref().and_then(|report| report.complete_until) else {
        return Ok(());
    };
    let mut due = node.store.all().collect::<store::Result<Vec<DeferredRequest>>>()?;
    due.retain(|it| it.at <= until && matches!(it.request, DeferredAction::Forget(_)) == is_erasure);
    if due.is_empty() {
        return Ok(());
    }
    let turn = if is_erasure { Some(node.turns.take_every_turn("an erasure").await?) } else { None };
    let node = node.clone();
    let recorder = recorder.clone();
    let run = move || {
        let _turn = turn;
        let store = &node.store;
        let mut has_erased = false;
        for deferred in due {
            let is_erased = is_about_the_erased(store, &deferred)?;
            let DeferredRequest { id, at, request } = deferred;
            match request {
                _ if is_erased => has_erased = true,
                DeferredAction::Forget(subjects) => {
                    let forgotten = privacy::forget(store, &recorder, &subjects);
                    node.routing.drop_erased_examples(store)?;
                    for id in forgotten?.checkpoints {
                        tracing::warn!("{id} was trained on what a sidecar was asked to forget");
                    }
                }
                DeferredAction::Feedback(given) if has_subject(store, &given)? => {
                    give(&node, &recorder, given)?
                }
                DeferredAction::Feedback(given) if store.erasure(subject(&given))?.is_some() => {
                    has_erased = true
                }
                DeferredAction::Feedback(_) if until - at < KEPT_FOR => continue,
                DeferredAction::Feedback(given) => {
                    tracing::warn!("feedback is dropped, as {:?} never came", subject(&given))
                }
            }
            store.remove::<DeferredRequest>(id)?;
        }
        if has_erased {
            store.scrub()?;
        }
        Ok(())
    };
    tokio::task::spawn_blocking(run).await?
}

/// Whether it is feedback, which may quote a user, on a call or an episode that was erased.
pub(super) fn is_about_the_erased(store: &Store, deferred: &DeferredRequest) -> store::Result<bool> {
    let DeferredAction::Feedback(given) = &deferred.request else { return Ok(false) };
    // A label may be used again after its episode was erased.
    let covers_it = |erasure: Erasure| given.call.is_some() || erasure.at >= deferred.at;
    Ok(store.erasure(subject(given))?.is_some_and(covers_it) && !has_subject(store, given)?)
}

fn subject(given: &FeedbackRequest) -> &str {
    given.call.as_deref().or(given.episode.as_deref()).unwrap_or_default()
}

/// By id alone, since a search by name reads every episode.
fn has_subject(store: &Store, given: &FeedbackRequest) -> store::Result<bool> {
    Ok(match given.call {
        Some(_) => store.archive().get::<Call>(subject(given))?.is_some(),
        None => store.archive().get::<Episode>(subject(given))?.is_some(),
    })
}

fn give(node: &Node, recorder: &Recorder, given: FeedbackRequest) -> store::Result<()> {
    let of_outcome = given.outcome.as_ref().and_then(|outcome| node.config.outcomes.get(outcome));
    match recorder.give_feedback(&FeedbackRequest { score: given.score.or(of_outcome.copied()), ..given }) {
        Err(FeedbackError::Store(error)) => return Err(error),
        Err(FeedbackError::Invalid(fault)) => tracing::warn!("feedback is dropped: {fault}"),
        Ok(_) => {}
    }
    Ok(())
}
