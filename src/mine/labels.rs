//! The training side's labelled episodes, which weights are fitted to and judges are measured on.

use crate::model::{LabelSource, Mined, Split};
use crate::stats;
use crate::store::{self, Store};

pub(super) const FEWEST_LABELS: usize = 20;
pub(super) const FEWEST_OF_EACH: usize = 5;
const MOST_LABELS: usize = 5000;

/// Those that people labelled, then those with feedback. Feedback often comes from users, so no user may have
/// more than `max_share` of it. Each is first passed through `view`.
pub(super) fn labelled(store: &Store, max_share: f64, view: fn(Mined) -> Mined) -> store::Result<Vec<Mined>> {
    let mut by_people = Vec::new();
    let mut by_feedback = Vec::new();
    for mined in store.mined_with_labels() {
        let Mined { episode, label, side, .. } = view(mined?);
        match label.map(|label| label.source).filter(|_| side.split == Split::Train) {
            Some(LabelSource::Person) => by_people.push(episode),
            Some(_) => by_feedback.push((side.split_key, episode)),
            None => {}
        }
    }
    let chosen = by_people.into_iter().chain(stats::capped(by_feedback, max_share, MOST_LABELS));
    chosen.take(MOST_LABELS).map(|episode| store.require(episode).map(view)).collect()
}
