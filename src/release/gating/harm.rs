//! Plays the tasks that the gate of harm needs.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate_test::CandidateTest;
use super::comparisons::Comparison;
use super::test_set::{self, Role};
use crate::gate;
use crate::model::*;
use crate::task::AnchorMaker;

/// A kind with a handful of anchors may lose so much of them, and still too few for a visible fall.
const DEEP_FALL: f64 = 0.4;

impl CandidateTest<'_> {
    /// A slice that has visibly fallen gets more anchors, is played whole and more closely, and is read again.
    pub(super) async fn harm(&mut self) -> anyhow::Result<GateResult> {
        // `calibrate` has usually written them. It has not since the agent changed, or an erasure took some.
        let mut unfinished = self.add_anchors(&BTreeSet::new()).await?;
        if self.comparison.is_recheck {
            // The live checkpoint chose those, so what it has lost left few of them, and it passes them all.
            unfinished = self.add_anchors(&test_set::thinly_anchored(&self.kinds, &self.tasks)).await?;
        }
        self.play(self.tasks_for_harm()).await?;
        let mut result = self.read_harm();
        let fallen =
            Vec::from_iter(result.measures.iter().filter(|it| it.effect.is_some_and(|gain| gain < 0.0)));
        let in_doubt = fallen.iter().filter(|it| {
            let is_deep = it.effect.is_some_and(|gain| gain <= -DEEP_FALL);
            it.outcome == GateOutcome::Undecided || is_deep && test_set::anchored_kind(&it.name).is_some()
        });
        let in_doubt = BTreeSet::from_iter(in_doubt.map(|it| it.name.as_str()));
        if result.outcome != GateOutcome::Blocked && !in_doubt.is_empty() {
            let kinds = fallen
                .iter()
                .filter(|it| in_doubt.contains(it.name.as_str()) || in_doubt.contains(test_set::ANCHORS));
            let kinds = kinds.filter_map(|it| test_set::anchored_kind(&it.name)).map(Into::into).collect();
            unfinished = self.add_anchors(&kinds).await?;
            let is_in_doubt = |slice: &String| {
                in_doubt.contains(slice.as_str())
                    || test_set::anchored_kind(slice).is_some_and(|it| kinds.contains(it))
            };
            let members = self.tasks.iter().filter(|it| it.slices.iter().any(is_in_doubt));
            self.play_closely(members.map(|it| it.task.clone()).collect()).await?;
            result = self.read_harm();
        }
        if result.outcome == GateOutcome::Passed && unfinished > 0 {
            result.outcome = GateOutcome::Undecided;
            result.reason = format!("the anchors of {unfinished} kinds of request could not be written");
        }
        Ok(result)
    }

    /// Writes those that are missing, and more of the kinds in doubt. Gives how many kinds it could not write.
    async fn add_anchors(&mut self, in_doubt: &BTreeSet<String>) -> anyhow::Result<usize> {
        let Self { store, config, session, environment, .. } = *self;
        let Comparison { candidate, incumbent, .. } = self.comparison;
        let routing = &self.releases.routing.current();
        let maker = AnchorMaker { store, config, session, environment, routing };
        let report = maker.run_for(self.sampler, &candidate.target, incumbent.as_ref(), in_doubt).await?;
        self.tasks.retain(|it| !it.source.starts_with(ANCHOR_SOURCE));
        self.tasks.extend(test_set::present_anchors(store, config, session, candidate, &self.tasks)?);
        Ok(report.unfinished)
    }

    fn read_harm(&self) -> GateResult {
        let selected = self.tasks.iter().filter(|it| it.is_selected()).flat_map(|it| it.slices.clone());
        let selected = BTreeSet::from_iter(selected);
        let terms = gate::HarmTerms {
            margins: self.config.gate.margins(&self.comparison.candidate.target.agent),
            small_parts: selected.iter().filter(|it| test_set::is_regression_kind(it)).cloned().collect(),
            selected,
            not_covered: self.not_covered(),
        };
        gate::harm(&self.pairs(|_| true), self.config.gate.alpha.get(), &terms)
    }

    /// The kinds in which no slice has enough scores to show a fall.
    pub(super) fn not_covered(&self) -> Vec<String> {
        let mut pairs = BTreeMap::<_, Vec<_>>::new();
        for item in &self.tasks {
            let group = item.slices.first().filter(|_| item.role == Role::Regression);
            for kind in &item.kinds {
                pairs.entry((kind, group)).or_default().extend(self.pair(item));
            }
        }
        pairs.retain(|_, pairs| gate::can_show_a_fall(pairs));
        let covered = BTreeSet::from_iter(pairs.into_keys().map(|(kind, _)| kind));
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
