//! A cycle is one run of `outrigger learn`. While it lasts, its method is that of every job.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use crate::model::{MethodName, Time};
use crate::sync::lock;

/// A command that has just ended may not have been missed yet.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Cycle {
    /// None if the operator has named none.
    pub method: Option<MethodName>,
    pub began_at: Time,
    /// Cancelled when it ends, which stops the job that it asked for.
    pub ended: CancellationToken,
}

/// There is one at a time.
#[derive(Default)]
pub struct Cycles {
    current: Mutex<Option<Cycle>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// The cycle ends when this is dropped.
pub struct CycleGuard {
    ended: CancellationToken,
    _turn: OwnedMutexGuard<()>,
}

impl Cycles {
    /// None if another is under way.
    pub async fn begin(&self, method: Option<MethodName>) -> Option<CycleGuard> {
        let turn = tokio::time::timeout(PATIENCE, self.turn.clone().lock_owned()).await.ok()?;
        let ended = CancellationToken::new();
        *lock(&self.current) = Some(Cycle { method, began_at: chrono::Utc::now(), ended: ended.clone() });
        Some(CycleGuard { ended, _turn: turn })
    }

    pub fn current(&self) -> Option<Cycle> {
        lock(&self.current).clone().filter(|cycle| !cycle.ended.is_cancelled())
    }
}

impl Drop for CycleGuard {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}
