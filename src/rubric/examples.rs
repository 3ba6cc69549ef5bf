//! The episodes that a rubric is drafted from, and those that its criteria are tested on.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::Config;
use crate::model::{Assignment, EpisodeId, FailureModeId, Grouped};
use crate::plugin::{EpisodeInput, Subject};
use crate::store::{self, Store};

/// The most failed examples, and the most good ones, in each half.
const MOST_EXAMPLES: usize = 32;

/// An episode that bears on a mode. One with no assignment is simply a good episode.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Example<'a> {
    pub episode: &'a EpisodeId,
    pub assignment: Option<&'a Assignment>,
    inputs: &'a str,
}

#[derive(Default)]
pub(super) struct Examples<'a> {
    pub failed: Vec<Example<'a>>,
    pub good: Vec<Example<'a>>,
}

#[derive(Default)]
pub(super) struct Halves<'a> {
    /// Those that a plugin drafts from.
    pub seen: Examples<'a>,
    pub unseen: Examples<'a>,
}

impl Examples<'_> {
    pub fn episodes(&self) -> Vec<EpisodeId> {
        self.failed.iter().chain(&self.good).map(|example| example.episode.clone()).collect()
    }
}

impl<'a> Halves<'a> {
    /// One example from each source, dealt to the two halves in turn.
    pub fn deal(mode: &FailureModeId, episodes: &'a [Grouped]) -> Self {
        let assignment = |grouped: &'a Grouped| grouped.assignments.iter().find(|it| it.mode == *mode);
        // Where one reply is held against a reference, other good episodes have nothing to say.
        let has_references = episodes.iter().filter_map(assignment).any(|it| it.reference.is_some());
        let mut halves = Self::default();
        let mut sources = BTreeSet::new();
        for failed in [true, false] {
            let belongs = |grouped: &&'a Grouped| {
                assignment(grouped)
                    .map_or(!failed && grouped.is_good && !has_references, |it| it.failed == failed)
            };
            let chosen = episodes.iter().filter(belongs).filter(|grouped| sources.insert(&grouped.split_key));
            for (index, grouped) in chosen.take(2 * MOST_EXAMPLES).enumerate() {
                let half = if index % 2 == 0 { &mut halves.seen } else { &mut halves.unseen };
                let class = if failed { &mut half.failed } else { &mut half.good };
                class.push(Example {
                    episode: &grouped.episode,
                    assignment: assignment(grouped),
                    inputs: &grouped.inputs,
                });
            }
        }
        halves
    }
}

/// The one reply, if what it should have been is known, and otherwise the whole episode. The team's
/// feedback is left out, since a rollout has none.
pub(super) fn subject(
    store: &Store,
    config: &Config,
    episode: &EpisodeId,
    assignment: Option<&Assignment>,
) -> store::Result<Option<Subject>> {
    let Some(mut input) = EpisodeInput::of(store, config, episode)? else { return Ok(None) };
    input.feedback.clear();
    let Some(Assignment { turn, reference: Some(reference), .. }) = assignment else {
        return Ok(Some(input.into()));
    };
    input.transcript = input.transcript.ending_at(*turn);
    Ok(Some(Subject { episode: input, reference: Some(reference.clone()), state: None })
        .filter(|it| !it.episode.transcript.replies.is_empty()))
}
