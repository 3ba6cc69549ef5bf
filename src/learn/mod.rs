//! The jobs from episodes to a batch. Each is safe to repeat, and returns a note of what it did or why
//! it did nothing.

mod audit;
mod calibrate;
mod check;
mod conclude;
mod copies;
mod cross_check;
mod curate;
mod documents;
mod draft;
mod exam;
mod extent;
mod fidelity;
mod fit;
mod group;
mod judge;
mod mine;
mod outvoted;
mod panel;
mod pilots;
mod plant;
mod port;
mod probes;
mod qualify;
mod red_team;
mod screen;
mod simulate;
mod sources;
mod split;
mod synthesize;
mod task;
mod template;
mod trial;
mod vary;
mod versions;

use std::collections::BTreeMap;

pub use calibrate::Precision;
pub use check::words;
pub use copies::Originals;
pub use cross_check::Suspicion;
use futures_util::{StreamExt, TryStreamExt, stream};
pub use judge::judged_failure_rate;
pub use screen::Withheld;
pub use template::borrowed_words;

use crate::config::Config;
use crate::env::Environment;
use crate::model::{Calibration, CheckpointId, EpisodeId, FailureMode, Mined, Routing, Split, Task};
use crate::plugin::{MinedTranscript, Session, Source};
use crate::store::{self, Store};
use crate::telemetry::Progress;

/// How often a plugin or a judge is asked about the same thing. A failure may only have been a slow moment.
const ATTEMPTS: u8 = 3;
const FEW_USERS: &str = "with few users, split.by = \"episode\" counts each new episode on its own";

/// What one run works with. Each job is a method.
#[derive(Clone, Copy)]
pub struct Learner<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub progress: &'a Progress,
}

impl Learner<'_> {
    /// Does `work` on several items at a time, so that their requests to models overlap. The order is kept.
    async fn each<Item, T>(
        self,
        items: impl IntoIterator<Item = Item>,
        work: impl AsyncFn(Item) -> anyhow::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        let items = items.into_iter();
        self.each_of(items.size_hint().0, items, work).await
    }

    /// The same, for about `total` items that cannot say how many they are.
    async fn each_of<Item, T>(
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
        let working =
            stream::iter(items.enumerate()).map(one).buffer_unordered(self.config.llm.concurrency.get());
        let mut results: Vec<_> = working.try_collect().await?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Newest first.
    fn training_side(self) -> impl Iterator<Item = store::Result<Mined>> {
        self.store
            .mined_newest_first()
            .filter(|mined| !mined.as_ref().is_ok_and(|it| it.side.split != Split::Train))
    }

    /// The task's calibration, if the checkpoint that it measured is still the live one.
    fn live_calibration(self, routing: &Routing, task: &Task) -> store::Result<Option<Calibration>> {
        let calibration = self.store.get::<Calibration>(&task.id)?;
        Ok(calibration
            .filter(|calibration| calibration.checkpoint.as_ref() == live_checkpoint(routing, task)))
    }

    fn worlds_setup(self, task: &Task) -> store::Result<String> {
        self.environment.worlds_setup(self.session, task, &self.environment.usual_conditions(task))
    }

    /// Gives how many sources show a task's failure mode.
    fn importance(self) -> store::Result<impl Fn(&Task) -> usize> {
        let mut sources = BTreeMap::new();
        for rubric in self.store.rubrics_in_use()?.into_values().flatten() {
            sources.insert(
                rubric.id,
                self.store.get::<FailureMode>(&rubric.mode)?.map_or(0, |it| it.extent.sources),
            );
        }
        Ok(move |task: &Task| task.drafted_rubric().and_then(|it| sources.get(it)).copied().unwrap_or(0))
    }

    /// None if retention has removed the episode.
    fn source(self, episode: &EpisodeId) -> store::Result<Option<Source>> {
        self.store.get(episode)?.map_or(Ok(None), |mined| Source::read(self.store, self.config, &mined))
    }

    fn mined_transcript(self, episode: impl AsRef<str>) -> store::Result<Option<MinedTranscript>> {
        self.store
            .get(episode)?
            .map_or(Ok(None), |mined| MinedTranscript::read(self.store, self.config, &mined))
    }
}

/// Adds each remark whose count is not zero.
fn with_remarks<const N: usize>(note: String, remarks: [(usize, &str); N]) -> String {
    let remarks = remarks.into_iter().filter(|(count, _)| *count > 0);
    remarks.fold(note, |note, (count, remark)| format!("{note}; {count} {remark}"))
}

fn live_checkpoint<'a>(routing: &'a Routing, task: &Task) -> Option<&'a CheckpointId> {
    routing.get(&task.setup.target()?)
}
