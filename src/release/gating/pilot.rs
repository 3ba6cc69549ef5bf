//! Tests a pilot's checkpoint, and stores whether its environment joins the mix.

use anyhow::Context;

use super::candidate_test::CandidateTest;
use crate::gate::{self, PilotDecision, PilotEvidence};
use crate::model::*;
use crate::store;

impl CandidateTest<'_> {
    /// Also gives the environment.
    pub(super) async fn run_pilot(mut self) -> anyhow::Result<(String, PilotDecision)> {
        let Checkpoint { target, batch, .. } = &self.comparison.candidate;
        let plan = self.store.require::<Batch>(batch)?.pilot.context("its batch is no pilot")?;
        let (decision, measures) = gate::decide_pilot(self.pilot_evidence().await?);
        let (held_back, reason) = match &decision {
            PilotDecision::Joins(reason) => (false, reason.clone()),
            PilotDecision::HeldBack(reason) => (true, reason.clone()),
            PilotDecision::Undecided(_) => return Ok((plan.environment, decision)),
        };
        let steps =
            self.store.steps_of(batch).map(|step| Ok(step?.report)).collect::<store::Result<Vec<_>>>()?;
        self.store.put(&Pilot {
            batch: batch.clone(),
            target: target.clone(),
            environment: plan.environment.clone(),
            at: chrono::Utc::now(),
            held_back,
            reason,
            rewards: steps.iter().map(|step| step.reward).collect(),
            tied_groups: overall_share(steps.iter().filter_map(|it| it.tied_groups.zip(it.groups))),
            cut_replies: overall_share(steps.iter().filter_map(|it| it.cut_replies.zip(it.replies))),
            measures,
        })?;
        Ok((plan.environment, decision))
    }

    async fn pilot_evidence(&mut self) -> anyhow::Result<PilotEvidence> {
        if let Some(fault) = self.load().await? {
            return Ok(PilotEvidence::Unplayed(format!("its checkpoint cannot be tried: {fault}")));
        }
        self.play(Vec::from_iter(self.tasks.iter().map(|it| it.task.clone()))).await?;
        let pairs = self.pairs(|_| true);
        if pairs.is_empty() {
            return Ok(PilotEvidence::Unplayed("none of its tasks can be played".into()));
        }
        Ok(PilotEvidence::Played {
            pairs,
            audit: self.audit().await?,
            behaviour: self.behaviour().await?.into(),
        })
    }
}

/// Of pairs of a part and its whole.
fn overall_share(counts: impl Iterator<Item = (u32, u32)>) -> Option<f64> {
    let (part, whole) = counts.fold((0.0, 0.0), |sum, it| (sum.0 + f64::from(it.0), sum.1 + f64::from(it.1)));
    (whole > 0.0).then(|| part / whole)
}
