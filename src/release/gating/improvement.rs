//! Plays the tasks that the gate of improvement needs.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate_test::CandidateTest;
use super::test_set::{Role, TestTask};
use crate::model::*;
use crate::rollout::{Playable, Policy};
use crate::{gate, store};

/// The fewest sources that are played between two readings of the test.
const WAVE: usize = 16;

/// With fewer than this, each task gets more rollouts.
const FEW_SOURCES: usize = 50;

impl CandidateTest<'_> {
    /// Gives the tasks that the bet is placed for, and puts them first. A bet that was placed anew at each
    /// reading would pass any candidate in the end, so an `earlier` reading's plan stands.
    pub(super) async fn settle_plan(&mut self, earlier: Option<&Verdict>) -> anyhow::Result<Vec<TaskId>> {
        let plan = match earlier.filter(|it| !it.plan.is_empty() || it.evidence.scores.sources > 0) {
            Some(earlier) => earlier.plan.clone(),
            None => self.playable_fresh_tasks().await?,
        };
        let places: BTreeMap<_, _> = plan.iter().zip(0_usize..).collect();
        let is_planned = |it: &TestTask| it.role <= Role::Unread && places.contains_key(&it.task);
        let sources =
            BTreeSet::from_iter(self.tasks.iter().filter(|it| is_planned(it)).map(|it| it.source.clone()));
        for item in self.tasks.iter_mut().filter(|it| it.role <= Role::Unread && !is_planned(it)) {
            if sources.contains(&item.source) {
                item.role = Role::Late;
            }
        }
        self.tasks
            .sort_by_key(|it| if is_planned(it) { (None, places[&it.task]) } else { (Some(it.role), 0) });
        self.planned_sources = sources.len();
        if sources.len() < FEW_SOURCES {
            self.repeated
                .extend(self.tasks.iter().filter(|it| it.role <= Role::Unread).map(|it| it.task.clone()));
        }
        Ok(plan)
    }

    /// A plan that counted on the others would never come to its end.
    async fn playable_fresh_tasks(&mut self) -> anyhow::Result<Vec<TaskId>> {
        let mut tasks =
            Vec::from_iter(self.tasks.iter().filter(|it| it.role <= Role::Unread).map(|it| it.task.clone()));
        let if_unplayable = async |task: Task| {
            let policy = Policy { checkpoint: None, ..self.policies(&task).incumbent.0 };
            let is_unplayable =
                task.needs_world() && matches!(self.sampler.playable(&task, policy).await?, Playable::No(_));
            Ok(is_unplayable.then_some(task.id))
        };
        let unplayable = self.sampler.map(&tasks, if_unplayable).await?;
        self.played.extend(unplayable.into_iter().flatten().map(|task| (task, None)));
        tasks.retain(|task| !self.played.contains_key(task));
        Ok(tasks)
    }

    /// Stops as soon as the evidence is clear. A test that is read again starts with all that it had read.
    pub(super) async fn improvement(&mut self) -> anyhow::Result<GateResult> {
        let usable = self.tasks.partition_point(|it| it.role <= Role::Unread);
        let sources: Vec<_> = self.tasks[..usable].chunk_by(|a, b| a.source == b.source).collect();
        let known = sources.iter().filter(|tasks| tasks[0].role == Role::Read).count();
        let tasks_of = |tasks: &&[TestTask]| Vec::from_iter(tasks.iter().map(|it| it.task.clone()));
        let (sources, mut read): (Vec<_>, usize) = (sources.iter().map(tasks_of).collect(), 0);
        loop {
            let next = (read + WAVE.max(read / 4)).max(known).min(sources.len());
            self.play(sources[read..next].concat()).await?;
            read = next;
            let pairs = self.pairs(|it| it.role <= Role::Unread);
            self.note_uses(&pairs)?;
            let result = gate::improvement(&pairs, self.config.gate.alpha.get(), self.planned_sources);
            let is_in_vain =
                !pairs.is_empty() && pairs.iter().all(|pair| pair.candidate.and(pair.incumbent).is_none());
            if result.outcome != GateOutcome::Undecided || read == sources.len() || is_in_vain {
                return Ok(result);
            }
        }
    }

    fn note_uses(&self, pairs: &[Pair]) -> store::Result<()> {
        let Checkpoint { id, target, .. } = &self.comparison.candidate;
        let mut uses = self.store.held_out_uses(target)?;
        for pair in pairs.iter().filter(|pair| pair.candidate.is_some() && !self.comparison.is_recheck) {
            let candidates = uses.entry(pair.source.clone()).or_default();
            if !candidates.contains_key(id) {
                candidates.insert(id.clone(), chrono::Utc::now());
                self.store.put(&HeldOutUse {
                    target: target.clone(),
                    split_key: pair.source.clone(),
                    candidates: candidates.clone(),
                })?;
            }
        }
        Ok(())
    }
}
