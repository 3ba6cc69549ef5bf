//! Work on several items at a time, so that their requests to models overlap.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::sync::lock;
use crate::telemetry::Progress;

const MOST_THREADS: usize = 4;
/// Fewer items are done in their order.
const FEWEST_FOR_THREADS: usize = 500;
/// A job can be stopped only between rounds.
const ROUND: Duration = Duration::from_millis(200);
const ROUND_ITEMS: usize = 512;

#[derive(Clone, Copy)]
pub struct Parallel<'a> {
    progress: &'a Progress,
    at_once: usize,
}

impl<'a> Parallel<'a> {
    pub fn new(progress: &'a Progress, at_once: std::num::NonZeroUsize) -> Self {
        Self { progress, at_once: at_once.get() }
    }

    /// The results are in the order of the items.
    pub async fn map<Item, T>(
        self,
        items: impl IntoIterator<Item = Item>,
        work: impl AsyncFn(Item) -> anyhow::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        let items = items.into_iter();
        self.map_counted(items.size_hint().0, items, work).await
    }

    /// The same, for about `total` items that cannot say how many they are.
    pub async fn map_counted<Item, T>(
        self,
        total: usize,
        items: impl Iterator<Item = Item>,
        work: impl AsyncFn(Item) -> anyhow::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        self.progress.start(total);
        let one = async |(index, item)| {
            let result = work(item).await?;
            self.progress.advance();
            anyhow::Ok((index, result))
        };
        let working = stream::iter(items.enumerate()).map(one).buffer_unordered(self.at_once);
        let mut results: Vec<_> = working.try_collect().await?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// The same. Work that `only_computes`, and waits for no model, is spread over several threads.
    pub async fn map_on_cores<Item: Send, T: Send>(
        self,
        only_computes: bool,
        total: usize,
        items: impl Iterator<Item = Item>,
        work: impl AsyncFn(Item) -> anyhow::Result<T> + Sync,
    ) -> anyhow::Result<Vec<T>> {
        let threads =
            std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(self.at_once);
        if !only_computes || total < FEWEST_FOR_THREADS || threads == 1 {
            return self.map_counted(total, items, work).await;
        }
        self.progress.start(total);
        let runtime = tokio::runtime::Handle::current();
        let mut items = items.enumerate().fuse();
        let mut queue = VecDeque::new();
        let mut results = Vec::new();
        loop {
            queue.extend(items.by_ref().take(ROUND_ITEMS - queue.len()));
            if queue.is_empty() {
                results.sort_by_key(|(index, _)| *index);
                return Ok(results.into_iter().map(|(_, result)| result).collect());
            }
            let started = Instant::now();
            let shared = Mutex::new(&mut queue);
            let next = || (started.elapsed() < ROUND).then(|| lock(&shared).pop_front()).flatten();
            let one = |(index, item)| {
                let result = runtime.block_on(work(item))?;
                self.progress.advance();
                Ok((index, result))
            };
            std::thread::scope(|scope| {
                let share = || std::iter::from_fn(next).map(one).collect::<anyhow::Result<Vec<_>>>();
                let workers = Vec::from_iter(
                    (0..threads).map(|_| std::thread::Builder::new().spawn_scoped(scope, share)),
                );
                workers.into_iter().try_for_each(|worker| {
                    let done = worker?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                    done.map(|done| results.extend(done))
                })
            })?;
            tokio::task::yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn threads_give_the_results_in_order_and_stop_at_an_error() {
        let progress = Progress::default();
        let parallel = Parallel::new(&progress, 4.try_into().unwrap());
        let doubled = parallel.map_on_cores(true, 2000, 0..2000, async |number| Ok(2 * number)).await;
        assert_eq!(doubled.unwrap(), Vec::from_iter((0..4000).step_by(2)));
        let fails = async |number| if number == 700 { anyhow::bail!("seven hundred") } else { Ok(()) };
        assert_eq!(
            parallel.map_on_cores(true, 2000, 0..2000, fails).await.unwrap_err().to_string(),
            "seven hundred"
        );
        assert!(progress.tally().unwrap().done < 2000);
    }
}
