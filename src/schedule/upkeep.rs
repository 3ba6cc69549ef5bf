//! Chores that need no cron line.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::TimeDelta;

use super::{Runner, losses};
use crate::model::{Cached, Loss, RETENTION, Rollout, Run, SetAside, Spend, Step, Time};
use crate::release;
use crate::store::{self, Limits, Store};
use crate::telemetry::Dropped;

const TEND_EVERY: Duration = Duration::from_millis(500);
const TEND_AGAIN_AFTER_FAILURE: Duration = Duration::from_secs(2);
const RELOAD_EVERY: Duration = Duration::from_secs(30);
const RELOAD_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const WATCH_AT_MOST_EVERY: Duration = Duration::from_millis(50);
const EXPIRE_EVERY: Duration = Duration::from_hours(1);
const EXPIRE_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const KEEP_FOR: TimeDelta = TimeDelta::days(30);
const KEEP_JOURNALS_FOR: TimeDelta = TimeDelta::days(7);
const MOST_CACHED: usize = 100_000;

/// Tends the archive, loads live checkpoints into a model server that has restarted, watches trials,
/// and removes what has expired.
pub async fn keep_up(runner: Arc<Runner>) {
    let pause = (runner.config.retention.max_age / 4).clamp(EXPIRE_AT_MOST_EVERY, EXPIRE_EVERY);
    let expire = async {
        loop {
            // A job may be writing its journal, and `forget` rewriting the others.
            let turn = runner.turns.take("upkeep", None).await;
            let runner = runner.clone();
            let work = move || {
                let _turn = turn;
                release::sweep_trials(&runner.store, &runner.routing)?;
                let (now, retention) = (runner.clock.now(&runner.store)?, &runner.config.retention);
                let kept_from =
                    TimeDelta::from_std(retention.keep_tasks).ok().and_then(|it| now.checked_sub_signed(it));
                runner.store.expire_tasks(kept_from.unwrap_or_default(), now)?;
                runner.store.seal_erased_users()?;
                runner.store.expire_journals(Time::default(), retention.max_bytes())?;
                expire(&runner.store, now, retention.max_age)
            };
            if let Ok(Err(error)) = tokio::task::spawn_blocking(work).await {
                tracing::warn!("cannot remove what has expired: {:#}", anyhow::Error::from(error));
            }
            tokio::time::sleep(pause).await;
        }
    };
    tokio::join!(
        keep_tending(&runner),
        reload(&runner),
        watch(&runner, Step::Shadow),
        watch(&runner, Step::Canary),
        expire
    );
}

pub async fn keep_tending(runner: &Arc<Runner>) {
    loop {
        let own = runner.clone();
        match tokio::task::spawn_blocking(move || tend(&own).map(|()| own.store.archive().bytes())).await {
            Ok(Ok(bytes)) => runner.metrics.archive_bytes.set(bytes.cast_signed()),
            Ok(Err(error)) => {
                tracing::warn!("cannot tend the store: {:#}", anyhow::Error::from(error));
                tokio::time::sleep(TEND_AGAIN_AFTER_FAILURE).await;
            }
            Err(_) => {}
        }
        tokio::time::sleep(TEND_EVERY).await;
    }
}

/// Seals finished spans and applies retention. Findings and feedback go with their episode; tasks stay.
///
/// A job may be in the middle of reading an episode, so while one runs, only a store well past its size loses any.
fn tend(runner: &Runner) -> store::Result<()> {
    let Runner { store, config, metrics, .. } = runner;
    let is_failing = store.check_failing();
    let turn = runner.turns.try_take("upkeep");
    let recovered = if turn.is_some() && is_failing { store.recover() } else { Ok(()) };
    let age = TimeDelta::from_std(config.retention.max_age).unwrap_or(TimeDelta::MAX);
    let bytes =
        config.retention.max_bytes().saturating_sub(store.journal_bytes(config.retention.max_bytes())?);
    let limits = match turn {
        Some(_) => Limits { age, bytes },
        None => Limits { bytes: bytes.saturating_add(bytes / 10), ..Limits::NONE },
    };
    match store.archive().tend(limits, runner.clock.now(store)?)? {
        0 => {}
        lost if config.is_fleet_sidecar() => {
            tracing::warn!("retention has removed {lost} calls that were not shipped");
            (0..lost).for_each(|_| metrics.dropped(Dropped::Store));
        }
        removed => {
            losses::add(store, RETENTION, removed as u64)?;
            store.remove_orphans()?;
        }
    }
    recovered?;
    runner.losses.save(store, metrics)
}

/// A call or a replica that lacks its adapter ends the wait, though ever less soon while that goes on.
async fn reload(runner: &Runner) {
    let mut pause = RELOAD_AT_MOST_EVERY;
    loop {
        let (fallbacks, started) = (runner.metrics.checkpoint_fallbacks.get(), Instant::now());
        if !runner.routing.routes().is_empty() {
            let faults = match runner.servers() {
                Ok(servers) => runner.releases(&servers).keep_loaded().await,
                Err(error) => vec![format!("cannot load checkpoints: {error}")],
            };
            faults.iter().for_each(|fault| tracing::warn!("{fault}"));
            runner.load_faults.store(faults.into());
        }
        let is_quiet = || {
            runner.metrics.checkpoint_fallbacks.get() == fallbacks && !runner.routing.has_unready_replica()
        };
        tokio::time::sleep(pause).await;
        pause = if is_quiet() { RELOAD_AT_MOST_EVERY } else { RELOAD_EVERY.min(2 * pause) };
        while is_quiet() && started.elapsed() < RELOAD_EVERY {
            tokio::time::sleep(RELOAD_AT_MOST_EVERY).await;
        }
    }
}

async fn watch(runner: &Arc<Runner>, stage: Step) {
    loop {
        if runner.routing.routes().iter().flat_map(|route| &route.trial).any(|trial| trial.stage() == stage)
            && let Err(error) = runner.clone().watch_trials(stage).await
        {
            tracing::warn!("cannot watch the {stage}: {error:#}");
        }
        tokio::time::sleep(runner.config.release.check_every.max(WATCH_AT_MOST_EVERY)).await;
    }
}

/// Journals and cached replies quote traffic, so they are kept no longer than calls are.
fn expire(store: &Store, now: Time, retention: Duration) -> store::Result<()> {
    let before = now - KEEP_FOR;
    let retention = TimeDelta::from_std(retention).unwrap_or(TimeDelta::MAX);
    // In case the sidecar stopped between removing a segment and doing this.
    store.remove_orphans()?;
    store.remove_if(|rollout: &Rollout| Ok(rollout.started_at < before))?;
    store.remove_if(|run: &Run| Ok(run.started_at < before))?;
    store.remove_if(|spend: &Spend| Ok(spend.day < before.date_naive()))?;
    store.remove_if(|loss: &Loss| Ok(loss.day < before.date_naive()))?;
    store.remove_if(|aside: &SetAside| Ok(aside.until < now))?;
    store.expire_journals(now - KEEP_JOURNALS_FOR.min(retention), u64::MAX)?;
    store.expire_components(before)?;

    let mut times =
        store.all().map(|cached| cached.map(|it: Cached| it.at)).collect::<store::Result<Vec<_>>>()?;
    times.sort_by(|a, b| b.cmp(a));
    let last_to_go = times.get(MOST_CACHED).copied().unwrap_or_default().max(now - KEEP_FOR.min(retention));
    store.remove_if(|cached: &Cached| Ok(cached.at <= last_to_go)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Conditions, Id, TaskId};

    #[test]
    fn only_old_rollouts_expire() {
        let ((store, _folder), now) = (Store::temporary(), chrono::Utc::now());
        for (id, started_at) in [("old", now - TimeDelta::days(31)), ("new", now - TimeDelta::days(29))] {
            let rollout = Rollout::new(id.into(), TaskId::fresh(), Conditions::default());
            store.put(&Rollout { started_at, ..rollout }).unwrap();
        }
        expire(&store, now, Duration::MAX).unwrap();
        assert_eq!(store.all::<Rollout>().map(|rollout| rollout.unwrap().id).collect::<Vec<_>>(), ["new"]);
    }

    #[test]
    fn a_cached_reply_lasts_no_longer_than_calls_do() {
        let ((store, _folder), now) = (Store::temporary(), chrono::Utc::now());
        for days in [1, 3, 31] {
            let (reply, about) = Default::default();
            store
                .put(&Cached { key: days.to_string(), reply, about, at: now - TimeDelta::days(days) })
                .unwrap();
        }
        for (retention, left) in [(Duration::MAX, 2), (Duration::from_hours(48), 1)] {
            expire(&store, now, retention).unwrap();
            assert_eq!(store.count::<Cached>(), left);
        }
    }
}
