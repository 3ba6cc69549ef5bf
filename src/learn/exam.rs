//! The labelled episodes that judges are measured on. The same episodes give the same exam, so it
//! cannot be sat again until it is passed by luck.

use super::conclude::unjudged;
use super::{Learner, plant};
use crate::model::{Known, LabelSource, Mined, lot};
use crate::plugin::{Source, Subject};
use crate::{stats, store};

/// An unlabelled episode is taken for good below this score, if no turn of it is blamed.
const SURELY_GOOD: f64 = 0.3;

pub(super) struct Item {
    pub subject: Subject,
    pub label: Known,
}

impl Item {
    /// Without its feedback, which would give the label away.
    fn new(source: Source, label: Known) -> Self {
        Self { subject: Source { feedback: Vec::new(), ..source }.into(), label }
    }
}

impl Learner<'_> {
    /// Up to half of it is real failures, and up to half real successes. Planted pairs fill the rest.
    pub(super) fn exam(self) -> store::Result<Vec<Item>> {
        let size = self.config.judges.labels.get();
        let mut labelled = self.labelled(unjudged)?;
        labelled.sort_by_cached_key(|mined| {
            (mined.label.map(|label| label.source), lot(&mined.episode).to_bits())
        });
        let mut items = Vec::new();
        for failed in [true, false] {
            let class =
                labelled.iter().filter_map(|it| Some((it, it.label.filter(|label| label.failed == failed)?)));
            for (mined, label) in class.take(size / 2) {
                items.extend(self.source(&mined.episode)?.map(|source| Item::new(source, label)));
            }
        }

        let mut good = Vec::new();
        for mined in self.training_side() {
            good.extend(
                Some(unjudged(mined?))
                    .filter(is_surely_good)
                    .map(|mined| (mined.side.split_key, mined.episode)),
            );
        }
        good.sort_by_cached_key(|(_, episode)| lot(episode).to_bits());
        let mut stranger: Option<Source> = None;
        for episode in stats::capped(good, self.config.split.max_source_share.get(), 4 * size) {
            let Some(source) = self.source(&episode)?.filter(|_| items.len() + 2 <= size) else { continue };
            let other = stranger.replace(source.clone()).unwrap_or_else(|| source.clone());
            let Some(mut transcript) = plant::with_fault(&source.transcript, &other.transcript) else {
                continue;
            };
            // It may now quote the stranger, and must be erased with them too.
            transcript.quotes.extend(other.transcript.about());
            let label = |failed| Known { failed, source: LabelSource::Planted };
            items.push(Item::new(Source { transcript, ..source.clone() }, label(true)));
            if items.iter().all(|item| item.label.failed || item.subject.source.transcript.episode != episode)
            {
                items.push(Item::new(source, label(false)));
            }
        }
        Ok(items)
    }
}

fn is_surely_good(mined: &Mined) -> bool {
    let seems_good = !mined.is_blamed() && mined.failure_score(None).is_some_and(|score| score < SURELY_GOOD);
    mined.label.map_or(seems_good, |label| !label.failed)
}
