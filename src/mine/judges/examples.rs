//! The labelled episodes that judges are measured on. The same episodes give the same examples, so a judge
//! cannot be measured again until it passes by luck.

use super::planted_faults::with_fault;
use crate::config::Config;
use crate::mine::labels::labelled;
use crate::mine::ranking::unjudged;
use crate::model::{KnownOutcome, LabelSource, Mined, Split, stable_fraction};
use crate::plugin::{EpisodeInput, Subject};
use crate::stats;
use crate::store::{self, Store};

/// An unlabelled episode is taken for good below this score, if no turn of it is blamed.
const SURELY_GOOD: f64 = 0.3;

pub(super) struct JudgeExample {
    pub subject: Subject,
    pub label: KnownOutcome,
}

impl JudgeExample {
    /// Without its feedback, which would give the label away.
    fn new(input: EpisodeInput, label: KnownOutcome) -> Self {
        Self { subject: EpisodeInput { feedback: Vec::new(), ..input }.into(), label }
    }
}

/// Up to half of it is real failures, and up to half real successes. Planted pairs fill the rest.
pub(super) fn examples(store: &Store, config: &Config) -> store::Result<Vec<JudgeExample>> {
    let size = config.judges.labels.get();
    let mut with_labels = labelled(store, config.split.max_source_share.get(), unjudged)?;
    with_labels.sort_by_cached_key(|mined| {
        (mined.label.map(|label| label.source), stable_fraction(&mined.episode).to_bits())
    });
    let mut examples = Vec::new();
    for failed in [true, false] {
        let class =
            with_labels.iter().filter_map(|it| Some((it, it.label.filter(|label| label.failed == failed)?)));
        for (mined, label) in class.take(size / 2) {
            examples.extend(
                EpisodeInput::of(store, config, &mined.episode)?.map(|input| JudgeExample::new(input, label)),
            );
        }
    }

    let mut good = Vec::new();
    for mined in store.mined_newest_first() {
        good.extend(
            Some(unjudged(mined?))
                .filter(|mined| mined.side.split == Split::Train && is_surely_good(mined))
                .map(|mined| (mined.side.split_key, mined.episode)),
        );
    }
    good.sort_by_cached_key(|(_, episode)| stable_fraction(episode).to_bits());
    let mut stranger: Option<EpisodeInput> = None;
    for episode in stats::capped(good, config.split.max_source_share.get(), 4 * size) {
        let Some(input) = EpisodeInput::of(store, config, &episode)?.filter(|_| examples.len() + 2 <= size)
        else {
            continue;
        };
        let other = stranger.replace(input.clone()).unwrap_or_else(|| input.clone());
        let Some(mut transcript) = with_fault(&input.transcript, &other.transcript) else {
            continue;
        };
        // It may now quote the stranger, and must be erased with them too.
        transcript.quotes.extend(other.transcript.about());
        let label = |failed| KnownOutcome { failed, source: LabelSource::Planted };
        examples.push(JudgeExample::new(EpisodeInput { transcript, ..input.clone() }, label(true)));
        if examples
            .iter()
            .all(|example| example.label.failed || example.subject.episode.transcript.episode != episode)
        {
            examples.push(JudgeExample::new(input, label(false)));
        }
    }
    Ok(examples)
}

fn is_surely_good(mined: &Mined) -> bool {
    let seems_good = !mined.is_blamed() && mined.failure_score(None).is_some_and(|score| score < SURELY_GOOD);
    mined.label.map_or(seems_good, |label| !label.failed)
}
