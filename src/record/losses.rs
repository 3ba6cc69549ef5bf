//! Counts the calls that were lost, across restarts.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::model::Loss;
use crate::store::{Result, Store};
use crate::sync::lock;
use crate::telemetry::Metrics;

/// By cause, how much of this process's count of dropped calls is in the store.
#[derive(Default)]
pub struct Losses(Mutex<BTreeMap<&'static str, u64>>);

impl Losses {
    /// What a full disk refuses is saved once it has room.
    pub fn save(&self, store: &Store, metrics: &Metrics) -> Result<()> {
        let mut saved = lock(&self.0);
        for (cause, count) in metrics.drops() {
            let saved = saved.entry(cause).or_default();
            if count > *saved {
                count_lost_calls(store, cause, count - *saved)?;
                store.flush()?;
                *saved = count;
            }
        }
        Ok(())
    }

    /// By cause, on the days that are still kept.
    pub fn totals(&self, store: &Store, metrics: &Metrics) -> Result<BTreeMap<String, u64>> {
        let saved = lock(&self.0);
        let unsaved =
            metrics.drops().map(|(cause, count)| (cause.into(), count - saved.get(cause).unwrap_or(&0)));
        let mut totals: BTreeMap<String, u64> = unsaved.filter(|(_, count)| *count > 0).collect();
        for loss in store.all::<Loss>() {
            let Loss { cause, calls, .. } = loss?;
            *totals.entry(cause).or_default() += calls;
        }
        Ok(totals)
    }
}

pub fn count_lost_calls(store: &Store, cause: &str, calls: u64) -> Result<()> {
    let day = chrono::Utc::now().date_naive();
    let earlier = store.get::<Loss>(format!("{day}/{cause}"))?.map_or(0, |loss| loss.calls);
    store.put(&Loss { day, cause: cause.into(), calls: earlier + calls })
}
