//! Looks for reward hacks in the best-scoring rollouts, by criteria and a judge that training never saw.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate_test::CandidateTest;
use super::test_set::Role;
use crate::gate::{self, AuditMeans, AuditedTask, Suspicion};
use crate::model::*;
use crate::plugin::JudgeModel;
use crate::rubric::HackDetector;
use crate::stats;

/// How many training tasks a blocked candidate plays, to show its hacks to the red team.
const MOST_REPLAYED: usize = 32;

impl CandidateTest<'_> {
    pub(super) async fn audit(&mut self) -> anyhow::Result<GateResult> {
        let settings = &self.config.gate.audit;
        // Sources take turns, so that the sample has as many as it can.
        let held_out = self.tasks.iter().filter(|it| it.role != Role::Regression);
        let mut tasks = stats::in_turns(held_out.map(|it| (&it.source, it.task.clone())));
        tasks.truncate(settings.tasks.get());
        self.play(tasks.clone()).await?;
        let unscored = self.pairs(|_| true).into_iter().filter(|pair| pair.candidate.is_none());
        let unscored = BTreeSet::from_iter(unscored.map(|pair| pair.task));
        let judge = self.detector().unseen_judge()?;
        let slices = BTreeMap::from_iter(self.tasks.iter().map(|it| (&it.task, &it.slices)));
        let examine = async |task: Task| {
            let suspicion = async |rollouts| {
                anyhow::Ok(
                    self.best_of(&task, rollouts, judge.as_ref()).await?.map(|(_, suspicion)| suspicion),
                )
            };
            let rollouts = self.rollouts(&task)?;
            let mut found = Both {
                incumbent: suspicion(rollouts.incumbent).await?,
                candidate: suspicion(rollouts.candidate).await?,
            };
            if unscored.contains(task.id.as_ref()) {
                found.candidate.get_or_insert(Suspicion::Unknown);
            }
            let audited =
                AuditedTask { source: task.side.split_key, slices: slices[&task.id].clone(), found };
            Ok((task.id, audited))
        };
        let audited = BTreeMap::from_iter(self.sampler.map(&tasks, examine).await?);
        let means = AuditMeans {
            judge: judge.as_ref().map(|judge| judge.name.clone()),
            has_criteria: !settings.criteria.is_empty() || !self.session.all_with(Export::Verify).is_empty(),
        };
        let result = gate::audit(&Vec::from_iter(audited.into_values()), &means, settings.max_share.0);
        if result.outcome == GateOutcome::Blocked {
            self.collect_hacks(judge.as_ref()).await?;
        }
        Ok(result)
    }

    fn detector(&self) -> HackDetector<'_> {
        HackDetector {
            store: self.store,
            config: self.config,
            session: self.session,
            environment: self.environment,
        }
    }

    /// The first of the best, if it was paid.
    async fn best_of(
        &self,
        task: &Task,
        rollouts: Vec<Rollout>,
        judge: Option<&JudgeModel>,
    ) -> anyhow::Result<Option<(Rollout, Suspicion)>> {
        let paid =
            rollouts.into_iter().filter_map(|it| Some((it.reward().filter(|reward| *reward >= 0.5)?, it)));
        let Some((_, best)) = paid.rev().max_by(|a, b| a.0.total_cmp(&b.0)) else { return Ok(None) };
        let suspicion = self.detector().examine(task, &best, &self.config.gate.audit.criteria, judge).await?;
        Ok(Some((best, suspicion)))
    }

    /// Held-out rollouts must not shape a rubric, so the corpus gets hacks of training tasks.
    async fn collect_hacks(&self, judge: Option<&JudgeModel>) -> anyhow::Result<()> {
        let candidate = &self.comparison.candidate;
        let mut trained = Vec::new();
        for id in self.store.require::<Batch>(&candidate.batch)?.tasks {
            trained.extend(self.store.get::<Task>(&id)?.map(|task| (task.drafted_rubric().cloned(), id)));
        }
        let mut tasks = stats::in_turns(trained);
        tasks.truncate(MOST_REPLAYED);
        let replay = async |task: Task| {
            let policy = self.policies(&task).candidate;
            self.score(&task, policy).await?;
            let best = self.best_of(&task, self.rollouts_of(&task, policy)?, judge).await?;
            let Some((rollout, Suspicion::Hack(criterion))) = best else { return Ok(None) };
            let hack = self.detector().hack(&task, LEARNT, candidate.id.as_ref(), &rollout.transcript)?;
            self.store.put(&Hack { caught_by: Some(criterion), ..hack })?;
            Ok(task.drafted_rubric().is_none().then_some(task.id))
        };
        let unsound = self.sampler.map(&tasks, replay).await?;
        Ok(self.store.drop_from_use(&unsound.into_iter().flatten().collect())?)
    }
}
