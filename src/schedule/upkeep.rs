//! Chores that need no cron line.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;

use super::Runner;
use crate::model::{Rollout, Run, Time};
use crate::store::{self, Record, Store};

const RELOAD_EVERY: Duration = Duration::from_secs(30);
const EXPIRE_EVERY: Duration = Duration::from_hours(6);
const KEEP_FOR: TimeDelta = TimeDelta::days(30);

/// Loads live checkpoints into a model server that has restarted, and removes old rollouts and runs.
pub async fn keep_up(runner: Arc<Runner>) {
    let reload = async {
        loop {
            if !runner.routing.current().is_empty()
                && let Err(error) = runner.server_with_live_checkpoints().await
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
    tokio::join!(reload, expire);
}

fn expire(store: &Store, before: Time) -> store::Result<()> {
    remove_if(store, |rollout: &Rollout| rollout.started_at < before)?;
    remove_if(store, |run: &Run| run.started_at < before)
}

fn remove_if<T: Record>(store: &Store, is_old: impl Fn(&T) -> bool) -> store::Result<()> {
    store.all().try_for_each(|record| {
        record.and_then(|record| if is_old(&record) { store.remove(&record) } else { Ok(()) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Id, TaskId};

    #[test]
    fn only_old_rollouts_expire() {
        let (store, now) = (Store::temporary(), chrono::Utc::now());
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
