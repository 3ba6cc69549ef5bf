//! Values that wait to be used again, within a bound on their number and their time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::sync::lock;

pub struct Idle<K, V> {
    entries: Arc<Mutex<BTreeMap<K, Entry<V>>>>,
    capacity: usize,
    lifetime: Duration,
}

struct Entry<V> {
    value: V,
    expires_at: Instant,
    _timer: AbortOnDropHandle<()>,
}

impl<K: Clone + Ord + Send + 'static, V: Send + 'static> Idle<K, V> {
    pub fn new(capacity: usize, lifetime: Duration) -> Self {
        Self { entries: Arc::default(), capacity, lifetime }
    }

    /// If there is no room, the value that has waited longest is dropped.
    pub fn put(&self, key: K, value: V) {
        let expires_at = Instant::now() + self.lifetime;
        let shared = Arc::downgrade(&self.entries);
        let timer = tokio::spawn(async move {
            tokio::time::sleep_until(expires_at).await;
            if let Some(entries) = shared.upgrade() {
                lock(&entries).retain(|_, entry| entry.expires_at > expires_at);
            }
        });
        let mut entries = lock(&self.entries);
        entries.insert(key, Entry { value, expires_at, _timer: AbortOnDropHandle::new(timer) });
        if entries.len() > self.capacity {
            let oldest = entries.iter().min_by_key(|(_, entry)| entry.expires_at);
            if let Some(key) = oldest.map(|(key, _)| key.clone()) {
                entries.remove(&key);
            }
        }
    }

    pub fn take(&self, key: &K) -> Option<V> {
        lock(&self.entries).remove(key).map(|entry| entry.value)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn the_longest_waiting_value_makes_room() {
        let idle = Idle::new(2, 10 * MINUTE);
        for key in ["c", "a", "b"] {
            idle.put(key, ());
            sleep(MINUTE).await;
        }
        assert_eq!(["a", "b", "c"].map(|key| idle.take(&key).is_some()), [true, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_is_dropped_when_its_time_since_the_last_use_is_up() {
        let idle = Idle::new(2, 3 * MINUTE);
        let value = Arc::new(());
        idle.put("a", value.clone());
        sleep(2 * MINUTE).await;
        idle.put("a", idle.take(&"a").unwrap());
        sleep(2 * MINUTE).await;
        assert_eq!(Arc::strong_count(&value), 2);
        sleep(2 * MINUTE).await;
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
