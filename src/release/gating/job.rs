//! Takes each target's newest checkpoint through the gates, and its live one when the agent has changed.

use super::candidate_test::CandidateTest;
use super::comparisons;
use super::comparisons::Comparison;
use super::verdicts::Verdicts;
use crate::gate::PilotDecision;
use crate::model::*;
use crate::plugin::Session;
use crate::release::promotion::Consequence;
use crate::release::stages::Releases;
use crate::release::trace;
use crate::rollout::{Environment, Forecast, Sampler, SamplingFailure};

pub struct GateReport {
    /// One agent's trouble must not keep the others from their verdicts, so each may fail alone.
    pub outcomes: Vec<(CheckpointId, anyhow::Result<Gated>)>,
    /// The other checkpoints that are on trial, for which any newer one waits.
    pub on_trial: Vec<CheckpointId>,
    pub failure: Option<SamplingFailure>,
}

pub enum Gated {
    Candidate {
        verdict: Box<Verdict>,
        /// Why its trace was not exported.
        export_failure: Option<anyhow::Error>,
        consequence: Consequence,
    },
    Pilot {
        environment: String,
        decision: PilotDecision,
    },
}

#[derive(Clone, Copy)]
pub struct GateJob<'a> {
    pub releases: Releases<'a>,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub sampler: &'a Sampler<'a>,
}

impl<'a> GateJob<'a> {
    pub async fn run(self, run: &RunId) -> anyhow::Result<GateReport> {
        let Releases { store, routing, .. } = self.releases;
        routing.settle(store)?;
        let mut outcomes = Vec::new();
        // A recheck can change what is live, and so what a candidate must beat.
        for comparison in comparisons::rechecks(store, routing)? {
            outcomes.push((comparison.candidate.id.clone(), self.decide(&comparison, run).await));
        }
        for comparison in comparisons::candidates(self.verdicts(), routing)? {
            outcomes.push((comparison.candidate.id.clone(), self.decide(&comparison, run).await));
        }
        for comparison in comparisons::pilots(store)? {
            outcomes.push((comparison.candidate.id.clone(), self.decide_pilot(&comparison).await));
        }
        let trials = routing.routes().into_iter().filter_map(|route| Some(route.trial?.checkpoint));
        let on_trial = trials.filter(|id| outcomes.iter().all(|(gated, _)| gated != id)).collect();
        Ok(GateReport { outcomes, on_trial, failure: self.sampler.failure() })
    }

    /// What it takes if it plays each task once. It takes less when the evidence is clear early, and more in doubt.
    pub fn forecast(self) -> anyhow::Result<Forecast> {
        let Releases { store, routing, .. } = self.releases;
        let mut waiting = comparisons::rechecks(store, routing)?;
        waiting.extend(comparisons::candidates(self.verdicts(), routing)?);
        waiting.extend(comparisons::pilots(store)?);
        let mut forecast = Forecast::default();
        for comparison in &waiting {
            if !comparison.earlier_verdict(self.verdicts())?.is_some_and(|verdict| verdict.is_final()) {
                self.test(comparison)?.forecast(&mut forecast)?;
            }
        }
        Ok(forecast)
    }

    async fn decide(self, comparison: &Comparison, run: &RunId) -> anyhow::Result<Gated> {
        let earlier = comparison.earlier_verdict(self.verdicts())?;
        if let Some(verdict) = earlier.clone().filter(Verdict::is_final) {
            return self.publish(verdict).await;
        }
        let gated = async { self.publish(self.test(comparison)?.run(earlier, run).await?).await }.await;
        self.releases.unload_if_idle(&comparison.candidate.target, &comparison.candidate.id, false).await;
        gated
    }

    async fn decide_pilot(self, comparison: &Comparison) -> anyhow::Result<Gated> {
        let decided = async { self.test(comparison)?.run_pilot().await }.await;
        self.releases.unload_if_idle(&comparison.candidate.target, &comparison.candidate.id, false).await;
        decided.map(|(environment, decision)| Gated::Pilot { environment, decision })
    }

    /// Stores and exports a verdict, and then acts on it.
    async fn publish(self, mut verdict: Verdict) -> anyhow::Result<Gated> {
        let store = self.releases.store;
        let mut export_failure = None;
        if verdict.trace_id.is_none() {
            match trace::export_verdict(store, &verdict).await {
                Ok(trace_id) => verdict.trace_id = trace_id,
                Err(error) => export_failure = Some(error),
            }
        }
        // Once it awaits approval, only the answer may change it.
        if !verdict.awaits_approval {
            verdict.awaits_approval = verdict.needs_approval() && export_failure.is_none();
            store.put(&verdict)?;
            store.flush()?;
        }
        let consequence = self.releases.follow(&verdict).await?;
        Ok(Gated::Candidate { verdict: verdict.into(), export_failure, consequence })
    }

    fn test(self, comparison: &'a Comparison) -> anyhow::Result<CandidateTest<'a>> {
        CandidateTest::new(comparison, self.releases, self.session, self.environment, self.sampler)
    }

    fn verdicts(self) -> Verdicts<'a> {
        Verdicts { store: self.releases.store, config: self.releases.config, session: self.session }
    }
}
