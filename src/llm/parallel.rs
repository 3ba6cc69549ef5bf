//! Work on several items at a time, so that their requests to models overlap.

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::telemetry::Progress;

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
}
