//! Removes what is past `[retention]`, and the records that are only kept for a while.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;

use super::clock::SteadyClock;
use crate::config::Config;
use crate::model::{Cached, Loss, Rollout, Run, SetAside, Spend, Time};
use crate::store::{self, Limits, Store};

const KEEP_FOR: TimeDelta = TimeDelta::days(30);
const KEEP_JOURNALS_FOR: TimeDelta = TimeDelta::days(7);
const MOST_CACHED: usize = 100_000;

pub struct Retention {
    store: Store,
    config: Arc<Config>,
    clock: SteadyClock,
}

impl Retention {
    pub fn new(store: Store, config: Arc<Config>) -> Self {
        Self { store, config, clock: SteadyClock::default() }
    }

    /// Seals finished spans, and removes the segments that are past the limits. Gives how many calls they had.
    ///
    /// A job may be in the middle of reading an episode, so while one runs, only a store well past its size loses any.
    pub fn trim_archive(&self, is_job_running: bool) -> store::Result<usize> {
        let settings = &self.config.retention;
        let bytes = settings.max_bytes().saturating_sub(self.store.journal_bytes(settings.max_bytes())?);
        let limits = match is_job_running {
            false => Limits { age: TimeDelta::from_std(settings.max_age).unwrap_or(TimeDelta::MAX), bytes },
            true => Limits { bytes: bytes.saturating_add(bytes / 10), ..Limits::NONE },
        };
        self.store.archive().tend(limits, self.clock.now(&self.store)?)
    }

    /// No job may run meanwhile, since it may be writing its journal.
    pub fn expire_records(&self) -> store::Result<()> {
        let Self { store, config, clock } = self;
        let now = clock.now(store)?;
        let keep_tasks = TimeDelta::from_std(config.retention.keep_tasks).ok();
        store.expire_tasks(keep_tasks.and_then(|it| now.checked_sub_signed(it)).unwrap_or_default(), now)?;
        store.seal_erased_users(&Default::default())?;
        expire(store, now, config.retention.max_age, config.retention.max_bytes())
    }
}

/// Journals and cached replies quote traffic, so they are kept no longer than calls are.
fn expire(store: &Store, now: Time, retention: Duration, max_bytes: u64) -> store::Result<()> {
    let before = now - KEEP_FOR;
    let retention = TimeDelta::from_std(retention).unwrap_or(TimeDelta::MAX);
    // In case the sidecar stopped between removing a segment and doing this.
    store.remove_orphans()?;
    store.remove_if(|rollout: &Rollout| Ok(rollout.started_at < before))?;
    store.remove_if(|run: &Run| Ok(run.started_at < before))?;
    store.remove_if(|spend: &Spend| Ok(spend.day < before.date_naive()))?;
    store.remove_if(|loss: &Loss| Ok(loss.day < before.date_naive()))?;
    store.remove_if(|aside: &SetAside| Ok(aside.until < now))?;
    store.expire_journals(now - KEEP_JOURNALS_FOR.min(retention), max_bytes)?;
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
        let (store, _folder) = Store::temporary();
        let now = chrono::Utc::now();
        for (id, started_at) in [("old", now - TimeDelta::days(31)), ("new", now - TimeDelta::days(29))] {
            let rollout = Rollout::new(id.into(), TaskId::fresh(), Conditions::default());
            store.put(&Rollout { started_at, ..rollout }).unwrap();
        }
        expire(&store, now, Duration::MAX, u64::MAX).unwrap();
        assert_eq!(store.all::<Rollout>().map(|rollout| rollout.unwrap().id).collect::<Vec<_>>(), ["new"]);
    }

    #[test]
    fn a_cached_reply_lasts_no_longer_than_calls_do() {
        let (store, _folder) = Store::temporary();
        let now = chrono::Utc::now();
        for days in [1, 3, 31] {
            store
                .put(&Cached {
                    key: days.to_string(),
                    reply: String::new(),
                    about: Vec::new(),
                    at: now - TimeDelta::days(days),
                })
                .unwrap();
        }
        for (retention, left) in [(Duration::MAX, 2), (Duration::from_hours(48), 1)] {
            expire(&store, now, retention, u64::MAX).unwrap();
            assert_eq!(store.count::<Cached>(), left);
        }
    }
}
