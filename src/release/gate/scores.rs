//! The two gates that go by scores: improvement, and no harm.

use std::collections::{BTreeMap, BTreeSet};

use super::exam::Exam;
use super::paper::{Item, Standing};
use crate::model::*;
use crate::{stats, store};

/// The fewest sources that are played between two readings of the test.
const WAVE: usize = 16;

impl Exam<'_> {
    /// Stops as soon as the evidence is clear. A test that is read again starts with all that it had read.
    pub(super) async fn improvement(&mut self) -> anyhow::Result<GateResult> {
        let usable = self.items.partition_point(|it| it.standing <= Standing::Unread);
        let sources: Vec<_> = self.items[..usable].chunk_by(|a, b| a.source == b.source).collect();
        let known = sources.iter().filter(|items| items[0].standing == Standing::Read).count();
        let tasks_of = |items: &&[Item]| Vec::from_iter(items.iter().map(|it| it.task.clone()));
        let (sources, mut read): (Vec<_>, usize) = (sources.iter().map(tasks_of).collect(), 0);
        loop {
            let next = (read + WAVE.max(read / 4)).max(known).min(sources.len());
            self.play(sources[read..next].concat()).await?;
            read = next;
            let pairs = self.pairs(|it| it.standing <= Standing::Unread);
            self.wear(&pairs)?;
            let result = stats::improvement(&pairs, self.config.gate.alpha.get());
            let is_in_vain =
                !pairs.is_empty() && pairs.iter().all(|pair| pair.candidate.and(pair.incumbent).is_none());
            if result.outcome != Ruling::Undecided || read == sources.len() || is_in_vain {
                return Ok(result);
            }
        }
    }

    fn wear(&self, pairs: &[Pair]) -> store::Result<()> {
        let Checkpoint { id, target, .. } = &self.contest.candidate;
        let mut wear = self.store.wear(target)?;
        for pair in pairs.iter().filter(|pair| pair.candidate.is_some() && !self.contest.is_recheck) {
            let candidates = wear.entry(pair.source.clone()).or_default();
            if !candidates.contains_key(id) {
                candidates.insert(id.clone(), chrono::Utc::now());
                self.store.put(&Wear {
                    target: target.clone(),
                    split_key: pair.source.clone(),
                    candidates: candidates.clone(),
                })?;
            }
        }
        Ok(())
    }

    pub(super) async fn harm(&mut self) -> anyhow::Result<GateResult> {
        self.play(self.tasks_for_harm()).await?;
        let margins = self.config.gate.margins(&self.contest.candidate.target.agent);
        Ok(stats::harm(&self.pairs(|_| true), self.config.gate.alpha.get(), &margins))
    }

    /// Those of each slice's first sources, and all of a protected slice or of the operator's own set.
    pub(super) fn tasks_for_harm(&self) -> BTreeSet<TaskId> {
        let margins = self.config.gate.margins(&self.contest.candidate.target.agent);
        let (mut taken, mut tasks) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for item in &self.items {
            for slice in &item.slices {
                let (sources, is_whole) = (
                    taken.entry(slice).or_default(),
                    margins.contains_key(slice) || slice.starts_with(EVAL_SET),
                );
                if is_whole
                    || sources.len() < self.config.gate.slice_sources.get()
                    || sources.contains(&item.source)
                {
                    sources.insert(&item.source);
                    tasks.insert(item.task.clone());
                }
            }
        }
        tasks
    }
}
