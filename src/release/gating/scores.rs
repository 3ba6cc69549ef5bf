//! Plays the tasks that the gates of improvement and of harm need.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate_test::CandidateTest;
use super::test_set::{Role, TestTask};
use crate::model::*;
use crate::{gate, store};

/// The fewest sources that are played between two readings of the test.
const WAVE: usize = 16;

impl CandidateTest<'_> {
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

    /// A slice that is in doubt is played whole and more closely, and then read again.
    pub(super) async fn harm(&mut self) -> anyhow::Result<GateResult> {
        self.play(self.tasks_for_harm()).await?;
        let measures = self.read_harm().measures;
        let in_doubt = measures.iter().filter(|it| it.outcome == GateOutcome::Undecided);
        let in_doubt = BTreeSet::from_iter(in_doubt.filter(|it| it.effect < Some(0.0)).map(|it| &it.name));
        if measures.iter().all(|it| it.outcome != GateOutcome::Blocked) {
            let members =
                self.tasks.iter().filter(|it| it.slices.iter().any(|slice| in_doubt.contains(slice)));
            self.play_closely(members.map(|it| it.task.clone()).collect()).await?;
        }
        let mut result = self.read_harm();
        if result.outcome == GateOutcome::Passed && self.unfinished_anchors > 0 {
            result.outcome = GateOutcome::Undecided;
            result.reason =
                format!("the anchors of {} kinds of request could not be written", self.unfinished_anchors);
        }
        Ok(result)
    }

    fn read_harm(&self) -> GateResult {
        let selected = self.tasks.iter().filter(|it| it.is_selected()).flat_map(|it| it.slices.clone());
        let terms = gate::HarmTerms {
            margins: self.config.gate.margins(&self.comparison.candidate.target.agent),
            selected: selected.collect(),
            not_covered: self.not_covered(),
        };
        gate::harm(&self.pairs(|_| true), self.config.gate.alpha.get(), &terms)
    }

    /// The kinds in which no slice has enough scores to show a fall.
    pub(super) fn not_covered(&self) -> Vec<String> {
        let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
        for item in self.tasks.iter().filter(|it| self.is_scored(&it.task)) {
            let group = item.slices.first().filter(|_| item.role == Role::Regression);
            for kind in &item.kinds {
                sources.entry((kind, group)).or_default().insert(&item.source);
            }
        }
        sources.retain(|_, sources| gate::can_show_a_fall(sources.len()));
        let covered = BTreeSet::from_iter(sources.into_keys().map(|(kind, _)| kind));
        self.kinds.iter().filter(|kind| !covered.contains(kind)).cloned().collect()
    }

    /// Those of each slice's first sources, and all of a protected slice or of the operator's own set.
    pub(super) fn tasks_for_harm(&self) -> BTreeSet<TaskId> {
        let margins = self.config.gate.margins(&self.comparison.candidate.target.agent);
        let mut taken = BTreeMap::<_, BTreeSet<_>>::new();
        let mut tasks = BTreeSet::new();
        for item in &self.tasks {
            for slice in &item.slices {
                let sources = taken.entry(slice).or_default();
                let is_whole = margins.contains_key(slice) || slice.starts_with(EVAL_SET);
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
