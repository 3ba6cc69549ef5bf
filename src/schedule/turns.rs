//! One piece of work at a time may change what is derived. A person goes before a job.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedMutexGuard, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::sync::lock;

/// Most jobs end within this, and need not start again.
const GRACE: Duration = Duration::from_secs(2);
/// How long an erasure or a restore waits for work that does not give way.
const LONG_PATIENCE: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
#[error(
    "nothing was done, since {0} is under way; try again when it ends, or stop it with `outrigger cancel`"
)]
pub struct Busy(String);

#[derive(Clone)]
struct Holder {
    work: String,
    /// None for work that cannot be stopped part-way.
    stop: Option<CancellationToken>,
}

#[derive(Default)]
pub struct Turns {
    queue: Arc<tokio::sync::Mutex<()>>,
    holder: Arc<Mutex<Option<Holder>>>,
    people_waiting: watch::Sender<usize>,
    /// Canaries are watched beside the jobs, since a rollback cannot wait for one to end.
    canary: Arc<tokio::sync::Mutex<()>>,
}

/// The turn ends when this is dropped.
pub struct Turn {
    holder: Arc<Mutex<Option<Holder>>>,
    _place: OwnedMutexGuard<()>,
}

impl Turns {
    /// `work` names it to whoever waits, and `stop` is what `cancel` cancels.
    pub async fn take(&self, work: &str, stop: Option<&CancellationToken>) -> Turn {
        self.begin(self.queue.clone().lock_owned().await, work, stop)
    }

    pub fn try_take(&self, work: &str) -> Option<Turn> {
        Some(self.begin(self.queue.clone().try_lock_owned().ok()?, work, None))
    }

    /// A running job gives way to it.
    pub async fn take_for_person(&self, work: &str, patience: Duration) -> Result<Turn, Busy> {
        let mut turn = std::pin::pin!(self.take(work, None));
        if let Ok(turn) = timeout(GRACE, &mut turn).await {
            return Ok(turn);
        }
        let _waiting = Waiting::new(&self.people_waiting);
        let holder = || lock(&self.holder).clone().map_or("other work".into(), |holder| holder.work);
        timeout(patience, turn).await.map_err(|_| Busy(holder()))
    }

    pub async fn take_for_canary(&self) -> OwnedMutexGuard<()> {
        self.canary.clone().lock_owned().await
    }

    /// No job runs, and no canary is watched, while the result is held. A running job gives way.
    pub async fn take_every_turn(&self, work: &str) -> Result<(Turn, OwnedMutexGuard<()>), Busy> {
        let turn = self.take_for_person(work, LONG_PATIENCE).await?;
        let canary = timeout(LONG_PATIENCE, self.take_for_canary()).await;
        Ok((turn, canary.map_err(|_| Busy("the reading of a canary".into()))?))
    }

    pub fn is_person_waiting(&self) -> bool {
        *self.people_waiting.borrow() > 0
    }

    pub async fn await_person(&self) {
        // The sender is ours, so it cannot be gone.
        let _ = self.people_waiting.subscribe().wait_for(|count| *count > 0).await;
    }

    /// Stops the work that has the turn, if it is that or none is named. Gives its name.
    pub fn cancel(&self, only: Option<&str>) -> Option<String> {
        let Holder { work, stop } =
            lock(&self.holder).clone().filter(|it| only.is_none_or(|only| only == it.work))?;
        stop?.cancel();
        Some(work)
    }

    fn begin(&self, place: OwnedMutexGuard<()>, work: &str, stop: Option<&CancellationToken>) -> Turn {
        *lock(&self.holder) = Some(Holder { work: work.into(), stop: stop.cloned() });
        Turn { holder: self.holder.clone(), _place: place }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *lock(&self.holder) = None;
    }
}

struct Waiting<'a>(&'a watch::Sender<usize>);

impl<'a> Waiting<'a> {
    fn new(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_person_is_told_what_holds_the_turn_and_can_cancel_it() {
        let turns = Turns::default();
        let stop = CancellationToken::new();
        let turn = turns.take("eval", Some(&stop)).await;
        let refusal = turns.take_for_person("a ruling", GRACE).await.err().unwrap();
        assert!(refusal.to_string().contains("eval is under way") && !turns.is_person_waiting());
        assert_eq!((turns.cancel(Some("gate")), stop.is_cancelled()), (None, false));
        assert_eq!((turns.cancel(None).as_deref(), stop.is_cancelled()), (Some("eval"), true));
        drop(turn);
        assert!(turns.cancel(None).is_none() && turns.take_for_person("a ruling", GRACE).await.is_ok());
    }
}
