//! Our own calls to an upstream yield to the agent's.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::telemetry::Metrics;

const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub struct Throttle {
    metrics: Arc<Metrics>,
    beside_live_calls: Semaphore,
}

impl Throttle {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { metrics, beside_live_calls: Semaphore::new(1) }
    }

    /// Hold the result during a request. While any live call is in flight, ours start one at a time.
    pub async fn yield_to_live_calls(&self) -> Option<SemaphorePermit<'_>> {
        while self.metrics.calls_in_flight.get() > 0 {
            if let Ok(permit) = tokio::time::timeout(LOOK_AGAIN_AFTER, self.beside_live_calls.acquire()).await
            {
                return permit.ok();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn our_calls_go_one_at_a_time_only_while_a_live_one_is_in_flight() {
        let metrics = Arc::<Metrics>::default();
        let throttle = Throttle::new(metrics.clone());
        let may_start = async || {
            tokio::time::timeout(Duration::from_hours(1), throttle.yield_to_live_calls()).await.is_ok()
        };
        metrics.calls_in_flight.inc();
        let _first = throttle.yield_to_live_calls().await;
        assert!(!may_start().await);
        metrics.calls_in_flight.dec();
        assert!(may_start().await);
    }
}
