//! Puts the training tasks that are in band into a batch, one for each agent and base model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::screen::WITHHELD;
use super::{FEW_USERS, Learner, with_remarks};
use crate::model::*;
use crate::{stats, store};

/// A training task that is in band, or too easy.
struct Candidate {
    id: TaskId,
    split_key: String,
    /// Its failure mode's rubric, if it has one, and its slice.
    kind: (Option<RubricId>, String),
    is_in_band: bool,
    importance: usize,
    /// What its hint adds to its reward.
    gap: f64,
}

impl Learner<'_> {
    pub async fn curate(self, routing: &Routing) -> anyhow::Result<String> {
        let (importance, screen, mut withheld) = (self.importance()?, self.screen()?, 0);
        let mut candidates: BTreeMap<Target, Vec<Candidate>> = BTreeMap::new();
        for task in self.store.current_tasks()? {
            let task = task?;
            if task.side.split == Split::Train && screen(&task).is_some() {
                withheld += 1;
                continue;
            }
            let calibration = self.live_calibration(routing, &task)?;
            let calibration = calibration.filter(|it| matches!(it.band, Band::Within | Band::TooEasy));
            if let (Split::Train, Some(calibration), Some(target)) =
                (task.side.split, calibration, task.setup.target())
                && self.is_still_playable(&task, &calibration).await?
            {
                candidates.entry(target).or_default().push(Candidate {
                    is_in_band: calibration.band == Band::Within,
                    importance: importance(&task),
                    gap: calibration.grounding.and_then(|grounding| grounding.gap).unwrap_or(0.0),
                    kind: (task.drafted_rubric().cloned(), task.slice),
                    id: task.id,
                    split_key: task.side.split_key,
                });
            }
        }
        let curate_target = |(target, tasks): (Target, _)| {
            Ok(format!("{target}: {}", self.batch(&target, routing.get(&target), tasks)?))
        };
        let note = match candidates.is_empty() {
            true => format!("0 of {} tasks in band", self.config.curate.min_tasks),
            false => candidates.into_iter().map(curate_target).collect::<store::Result<Vec<_>>>()?.join("; "),
        };
        Ok(with_remarks(note, [(withheld, WITHHELD)]))
    }

    /// A band outlasts the world that it was measured in, as long as the new one can play the task.
    async fn is_still_playable(self, task: &Task, calibration: &Calibration) -> store::Result<bool> {
        let conditions = self.environment.usual_conditions(task);
        Ok(calibration.worlds == self.worlds_setup(task)?
            || self.environment.obstacle(self.session, task, conditions).await.is_ok_and(|it| it.is_none()))
    }

    fn batch(
        self,
        target: &Target,
        parent: Option<&CheckpointId>,
        candidates: Vec<Candidate>,
    ) -> store::Result<String> {
        let (store, settings) = (self.store, &self.config.curate);
        let mut trained = BTreeSet::new();
        for earlier in store.all::<Batch>() {
            let earlier = earlier?;
            if earlier.target != *target {
                continue;
            }
            if store.get::<Lease>(&earlier.id)?.is_none_or(|lease| lease.checkpoint.is_none()) {
                return Ok(format!("{} is still waiting for a trainer's checkpoint", earlier.id));
            }
            trained.extend(earlier.tasks);
        }
        let (old, mut new): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|it| trained.contains(&it.id));
        new.retain(|candidate| candidate.is_in_band);
        let chosen = mix(balanced(new), balanced(old), settings.old_share.0, settings.max_tasks.get());
        let room = chosen.len().min(settings.max_tasks.get());
        let by_source = chosen.into_iter().map(|candidate| (candidate.split_key, candidate.id));
        let mut tasks = stats::capped(by_source, self.config.split.max_source_share.get(), room);
        let remark = format!("are over their user's split.max_source_share ({FEW_USERS})");
        let over_share = (room - tasks.len(), remark.as_str());
        // Without new tasks, training again would only give the gate more chances to err.
        let new = tasks.iter().filter(|task| !trained.contains(*task)).count();
        if new < settings.min_tasks.get() {
            return Ok(with_remarks(
                format!("{new} of {} new tasks in band", settings.min_tasks),
                [over_share],
            ));
        }
        tasks.sort();
        let id = BatchId::of(&(target, parent, &tasks));
        let old = (tasks.len() - new, "of them are old, against forgetting");
        let note = with_remarks(format!("{id} holds {} tasks", tasks.len()), [old, over_share]);
        store.put(&Batch {
            id,
            target: target.clone(),
            version: store.current_versions()?.remove(&target.agent),
            parent: parent.cloned(),
            tasks,
            created_at: chrono::Utc::now(),
        })?;
        Ok(note)
    }
}

/// The failure modes and slices take turns, the most widespread first. Within one, tasks in band come
/// first, and then those that their hint helps most.
fn balanced(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    let rank = |it: &Candidate| Reverse((it.is_in_band, it.importance));
    candidates.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.gap.total_cmp(&a.gap)));
    stats::in_turns(candidates.into_iter().map(|candidate| (candidate.kind.clone(), candidate)))
}

/// The new ones in order, with old ones spread among them, so that up to `share` of the first `most` are old.
fn mix<T>(new: Vec<T>, old: Vec<T>, share: f64, most: usize) -> Vec<T> {
    let (mut mixed, mut old, mut taken) = (Vec::new(), old.into_iter().take(most), 0.0);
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

    #[test]
    fn a_rare_slice_is_not_crowded_out() {
        let candidate = |slice: &str, importance, gap| Candidate {
            id: TaskId::fresh(),
            split_key: String::new(),
            kind: (None, slice.into()),
            is_in_band: true,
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
            let (new, old, share) = (random.usize(0..60), random.usize(0..60), 0.9 * random.f64());
            let mixed = mix(vec![false; new], vec![true; old], share, 100);
            assert_eq!(mixed.iter().filter(|is_old| !**is_old).count(), new);
            let count = |length| mixed[..length].iter().filter(|is_old| **is_old).count();
            assert!((0..=mixed.len()).all(|length| count(length) as f64 <= share * length as f64));
            let taken = count(mixed.len());
            assert!(taken == old || new == 0 || (taken + 1) as f64 > share * (mixed.len() + 1) as f64);
        }
    }
}
