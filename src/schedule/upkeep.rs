//! Chores that need no cron line.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;

use super::Runner;
use crate::model::{Rollout, Run, Time};
use crate::store::{self, Store};

const TEND_EVERY: Duration = Duration::from_millis(500);
const TEND_AGAIN_AFTER_FAILURE: Duration = Duration::from_secs(5);
const RELOAD_EVERY: Duration = Duration::from_secs(30);
const EXPIRE_EVERY: Duration = Duration::from_hours(6);
const KEEP_FOR: TimeDelta = TimeDelta::days(30);

/// Tends the archive, loads live checkpoints into a model server that has restarted, and removes old
/// rollouts and runs.
pub async fn keep_up(runner: Arc<Runner>) {
    let metrics = &runner.metrics;
    let tend = async {
        loop {
            let runner = runner.clone();
            match tokio::task::spawn_blocking(move || runner.tend().map(|()| runner.store.archive().bytes()))
                .await
            {
                Ok(Ok(bytes)) => metrics.archive_bytes.set(bytes.cast_signed()),
                Ok(Err(error)) => {
                    tracing::warn!("cannot seal or remove old calls: {:#}", anyhow::Error::from(error));
                    tokio::time::sleep(TEND_AGAIN_AFTER_FAILURE).await;
                }
                Err(_) => {}
            }
            tokio::time::sleep(TEND_EVERY).await;
        }
    };
    let reload = async {
        loop {
            if !runner.routing.current().is_empty()
                && let Err(error) = runner.servers_with_live_checkpoints().await
            {
                tracing::warn!("{error:#}");
            }
            tokio::time::sleep(RELOAD_EVERY).await;
        }
    };
    let expire = async {
        loop {
            let store = runner.store.clone();
            if let Ok(Err(error)) =
                tokio::task::spawn_blocking(move || expire(&store, chrono::Utc::now() - KEEP_FOR)).await
            {
                tracing::warn!("cannot remove old rollouts and runs: {:#}", anyhow::Error::from(error));
            }
            tokio::time::sleep(EXPIRE_EVERY).await;
        }
    };
    tokio::join!(tend, reload, expire);
}

fn expire(store: &Store, before: Time) -> store::Result<()> {
    // In case the sidecar stopped between removing a segment and doing this.
    store.remove_orphans()?;
    store.remove_if(|rollout: &Rollout| Ok(rollout.started_at < before))?;
    store.remove_if(|run: &Run| Ok(run.started_at < before)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Id, TaskId};

    #[test]
    fn only_old_rollouts_expire() {
        let ((store, _folder), now) = (Store::temporary(), chrono::Utc::now());
        for (id, started_at) in [("old", now - TimeDelta::days(31)), ("new", now - TimeDelta::days(29))] {
            let (transcript, scores) = Default::default();
            store
                .put(&Rollout {
                    id: id.into(),
                    task: TaskId::fresh(),
                    checkpoint: None,
                    started_at,
                    transcript,
                    scores,
                })
                .unwrap();
        }
        expire(&store, now - KEEP_FOR).unwrap();
        assert_eq!(store.all::<Rollout>().map(|rollout| rollout.unwrap().id).collect::<Vec<_>>(), ["new"]);
    }
}
