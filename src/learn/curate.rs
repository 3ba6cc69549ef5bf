//! Puts the training tasks that the live model can learn from into a batch, one for each agent and base model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use super::pilots::Admission;
use super::screen::WITHHELD;
use super::{FEW_USERS, Learner, with_remarks};
use crate::model::*;
use crate::{stats, store};

const MOST_PILOTED: usize = 64;

/// A training task that can be played.
struct Candidate {
    id: TaskId,
    split_key: String,
    /// Its failure mode's rubric, if it has one, and its slice.
    kind: (Option<RubricId>, String),
    environment: String,
    /// In band, or too hard. Training starts from the references, so it needs no rollout to pass.
    is_unlearnt: bool,
    importance: usize,
    /// What its hint adds to its reward.
    gap: f64,
}

impl Learner<'_> {
    pub async fn curate(self, routing: &Routing) -> anyhow::Result<String> {
        self.store.withdraw_batches_if(|batch| !self.is_by_todays_method(batch))?;
        let (importance, screen, mut withheld) = (self.importance()?, self.screen()?, 0);
        let mut candidates: BTreeMap<Target, Vec<Candidate>> = BTreeMap::new();
        for task in self.store.current_tasks()? {
            let task = task?;
            if task.side.split == Split::Train && screen(&task).is_some() {
                withheld += 1;
                continue;
            }
            let calibration = self.live_calibration(routing, &task)?;
            let calibration =
                calibration.filter(|it| matches!(it.band, Band::Within | Band::TooHard | Band::TooEasy));
            if let (Split::Train, Some(calibration), Some(target)) =
                (task.side.split, calibration, task.setup.target())
                && self.is_still_playable(&task, &calibration).await?
            {
                candidates.entry(target).or_default().push(Candidate {
                    environment: self.environment_of(&task)?,
                    is_unlearnt: calibration.band != Band::TooEasy,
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
            true => format!("0 of {} tasks in band or too hard", self.config.curate.min_tasks),
            false => candidates.into_iter().map(curate_target).collect::<store::Result<Vec<_>>>()?.join("; "),
        };
        Ok(with_remarks(note, [(withheld, WITHHELD)]))
    }

    /// One that no worker can train by its method would otherwise hold up every later batch.
    fn is_by_todays_method(self, batch: &Batch) -> bool {
        match (&batch.method, self.config.train.method) {
            (Method::Distill { teacher }, MethodName::Distill) => *teacher == self.config.train.teacher,
            (Method::Grpo, MethodName::Grpo)
            | (Method::Echo { .. }, MethodName::Echo)
            | (Method::Sft, MethodName::Sft)
            | (Method::Prompt { .. }, MethodName::Prompt) => true,
            _ => false,
        }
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
        live: Option<&CheckpointId>,
        mut candidates: Vec<Candidate>,
    ) -> store::Result<String> {
        let mut earlier = self.store.all().collect::<store::Result<Vec<Batch>>>()?;
        earlier.retain(|batch| batch.target == *target);
        if let Some(reason) = self.reason_to_wait(target, &earlier)? {
            return Ok(reason);
        }
        let mut ready = BTreeMap::<_, Vec<_>>::new();
        for candidate in candidates.iter().filter(|candidate| candidate.is_unlearnt) {
            ready.entry(&candidate.environment).or_default().push((&candidate.id, &candidate.kind.0));
        }
        // A prompt does not continue from weights, nor weights from a prompt.
        let parent = live.map(|id| self.store.require::<Checkpoint>(id)).transpose()?;
        let parent =
            parent.filter(|it| it.prompt.is_some() == (self.config.train.method == MethodName::Prompt));
        let mut remarks = Vec::new();
        for (environment, admission) in self.admissions(&target.agent, ready, &earlier)? {
            let own = candidates
                .extract_if(.., |it| it.environment == environment && !matches!(admission, Admission::Joins));
            let own: Vec<_> = own.filter(|candidate| candidate.is_unlearnt).collect();
            match admission {
                Admission::Joins => {}
                Admission::Waits(reason) => remarks.push(format!("{environment} {reason}")),
                Admission::NeedsPilot(plan) => {
                    let tasks = balanced(own).into_iter().take(MOST_PILOTED).map(|it| it.id).collect();
                    let id = self.store_batch(target, parent, tasks, Some(plan))?;
                    return Ok(format!("{id} is a pilot of {environment}, which is new to the mix"));
                }
            }
        }
        remarks.insert(0, self.mixed_batch(target, parent, candidates, &earlier)?);
        Ok(remarks.join("; "))
    }

    /// A batch continues from what is live, so none is made while that may be about to change.
    fn reason_to_wait(self, target: &Target, earlier: &[Batch]) -> store::Result<Option<String>> {
        for batch in earlier {
            if self.store.get::<Lease>(&batch.id)?.is_none_or(|lease| lease.checkpoint.is_none()) {
                return Ok(Some(format!("{} is still waiting for a trainer's checkpoint", batch.id)));
            }
        }
        let mut releases = self.store.all().collect::<store::Result<Vec<Release>>>()?;
        releases.retain(|it| {
            it.target == *target && !matches!(it.step, Step::Approve | Step::Decline | Step::Unpin)
        });
        if let Some(Release { checkpoint: Some(id), step: Step::Shadow | Step::Canary, .. }) = releases.last()
        {
            return Ok(Some(format!("the next batch waits for the trial of {id} to end")));
        }
        let newest = self.store.candidates()?.into_iter().rfind(|checkpoint| checkpoint.target == *target);
        Ok(
            match newest
                .filter(|it| releases.iter().all(|release| release.checkpoint.as_ref() != Some(&it.id)))
            {
                Some(it) if self.store.get::<Verdict>(&it.id)?.is_none() => {
                    Some(format!("the next batch waits for `gate` to try {}", it.id))
                }
                _ => None,
            },
        )
    }

    fn mixed_batch(
        self,
        target: &Target,
        parent: Option<Checkpoint>,
        mut candidates: Vec<Candidate>,
        earlier: &[Batch],
    ) -> store::Result<String> {
        let (settings, learnt) =
            (&self.config.curate, self.store.trained_into(parent.as_ref().map(|it| &it.id))?);
        let tried: BTreeSet<_> =
            earlier.iter().filter(|it| it.pilot.is_none()).flat_map(|it| &it.tasks).collect();
        candidates.retain(|it| it.is_unlearnt || learnt.contains(&it.id) || is_rehearsed(&it.id));
        // What only a checkpoint that never went live was trained on has yet to be learnt.
        let (old, unlearnt): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|it| learnt.contains(&it.id) || !it.is_unlearnt);
        let is_old: BTreeSet<_> = old.iter().map(|candidate| candidate.id.clone()).collect();
        let (again, new): (Vec<_>, Vec<_>) = unlearnt.into_iter().partition(|it| tried.contains(&it.id));
        let mut unlearnt = balanced(new);
        let later = unlearnt.split_off(unlearnt.len().min(settings.min_tasks.get()));
        let piles = [later, balanced(again)].into_iter().enumerate();
        unlearnt.extend(stats::in_turns(
            piles.flat_map(|(pile, tasks)| tasks.into_iter().map(move |it| (pile, it))),
        ));
        let chosen = mix(unlearnt, balanced(old), settings.old_share.0, settings.max_tasks.get());
        let room = chosen.len().min(settings.max_tasks.get());
        let by_source = chosen.into_iter().map(|candidate| (candidate.split_key, candidate.id));
        let tasks = stats::capped(by_source, self.config.split.max_source_share.get(), room);
        let remark = format!("are over their user's split.max_source_share ({FEW_USERS})");
        let (size, over_share) = (tasks.len(), (room - tasks.len(), remark.as_str()));
        // Without new tasks, training again would only give the gate more chances to err.
        let new = tasks.iter().filter(|task| !tried.contains(*task) && !is_old.contains(*task)).count();
        if new < settings.min_tasks.get() {
            return Ok(with_remarks(
                format!("{new} of {} new tasks in band or too hard", settings.min_tasks),
                [over_share],
            ));
        }
        let old = (
            tasks.iter().filter(|task| is_old.contains(*task)).count(),
            "of them are old or easy, against forgetting",
        );
        Ok(with_remarks(
            format!("{} holds {size} tasks", self.store_batch(target, parent, tasks, None)?),
            [old, over_share],
        ))
    }

    fn store_batch(
        self,
        target: &Target,
        parent: Option<Checkpoint>,
        mut tasks: Vec<TaskId>,
        pilot: Option<PilotPlan>,
    ) -> store::Result<BatchId> {
        let (settings, (parent, prompt)) = (&self.config.train, parent.map(|it| (it.id, it.prompt)).unzip());
        tasks.sort();
        let method = match settings.method {
            MethodName::Grpo => Method::Grpo,
            MethodName::Echo => Method::Echo { weight: settings.echo_weight.0 },
            MethodName::Sft => Method::Sft,
            MethodName::Distill => Method::Distill { teacher: settings.teacher.clone() },
            MethodName::Prompt => {
                Method::Prompt { seed: self.seed_prompt(target, &tasks, prompt.flatten().as_ref())? }
            }
        };
        let (id, version) = (
            BatchId::of(&(target, &parent, &tasks, &method, &pilot)),
            self.store.current_versions()?.remove(&target.agent),
        );
        let created_at = chrono::Utc::now();
        self.store.put(&Batch {
            id: id.clone(),
            target: target.clone(),
            version,
            parent,
            tasks,
            method,
            pilot,
            created_at,
        })?;
        Ok(id)
    }
}

/// A batch of failures alone would teach the model to drop the answers that it gets right, so half of the
/// easy tasks may join one. The other half leave the regression set something that was never trained on.
fn is_rehearsed(task: &TaskId) -> bool {
    xxh3_64(task.as_ref().as_bytes()).is_multiple_of(2)
}

/// The failure modes and slices take turns, the most widespread first. Within one, those that the model
/// fails come first, and then those that their hint helps most.
fn balanced(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    let rank = |it: &Candidate| Reverse((it.is_unlearnt, it.importance));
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
