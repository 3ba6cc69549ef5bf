//! The order in which tasks join a batch.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{RubricId, TaskId};
use crate::stats;

/// A training task that can be played.
pub(super) struct Candidate {
    pub id: TaskId,
    pub split_key: String,
    /// Its failure mode's rubric, if it has one, and its slice.
    pub kind: (Option<RubricId>, String),
    pub environment: String,
    /// In band, or too hard. Training starts from the references, so it needs no rollout to pass.
    pub is_unlearnt: bool,
    pub importance: usize,
    /// What its hint adds to its reward.
    pub gap: f64,
}

/// A batch of failures alone would teach the model to drop the answers that it gets right, so half of the
/// easy tasks may join one. The other half leave the regression set something that was never trained on.
pub(super) fn is_rehearsed(task: &TaskId) -> bool {
    xxh3_64(task.as_ref().as_bytes()).is_multiple_of(2)
}

/// The failure modes and slices take turns, the most widespread first. Within one, those that the model
/// fails come first, and then those that their hint helps most.
pub(super) fn balanced(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    let rank = |it: &Candidate| Reverse((it.is_unlearnt, it.importance));
    candidates.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.gap.total_cmp(&a.gap)));
    stats::in_turns(candidates.into_iter().map(|candidate| (candidate.kind.clone(), candidate)))
}

/// The new ones in order, with old ones spread among them, so that up to `share` of the first `most` are old.
pub(super) fn mix<T>(new: Vec<T>, old: Vec<T>, share: f64, most: usize) -> Vec<T> {
    let mut mixed = Vec::new();
    let mut old = old.into_iter().take(most);
    let mut taken = 0.0;
    for candidate in new {
        mixed.push(candidate);
        while taken + 1.0 <= share * (mixed.len() + 1) as f64
            && let Some(candidate) = old.next()
        {
            mixed.push(candidate);
            taken += 1.0;
        }
    }
    mixed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Id;

    #[test]
    fn a_rare_slice_is_not_crowded_out() {
        let candidate = |slice: &str, importance, gap| Candidate {
            id: TaskId::fresh(),
            split_key: String::new(),
            kind: (None, slice.into()),
            environment: String::new(),
            is_unlearnt: true,
            importance,
            gap,
        };
        let common = [0.0, 0.5, 0.25].map(|gap| candidate("common", 9, gap));
        let order = balanced([candidate("rare", 1, 0.0)].into_iter().chain(common).collect());
        let order: Vec<_> = order.iter().map(|it| (it.kind.1.as_str(), it.gap)).collect();
        assert_eq!(order, [("common", 0.5), ("rare", 0.0), ("common", 0.25), ("common", 0.0)]);
    }

    #[test]
    fn old_tasks_fill_their_share_of_any_length_and_no_more() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let new = random.usize(0..60);
            let old = random.usize(0..60);
            let share = 0.9 * random.f64();
            let mixed = mix(vec![false; new], vec![true; old], share, 100);
            assert_eq!(mixed.iter().filter(|is_old| !**is_old).count(), new);
            let count = |length| mixed[..length].iter().filter(|is_old| **is_old).count();
            assert!((0..=mixed.len()).all(|length| count(length) as f64 <= share * length as f64));
            let taken = count(mixed.len());
            assert!(taken == old || new == 0 || (taken + 1) as f64 > share * (mixed.len() + 1) as f64);
        }
    }
}
