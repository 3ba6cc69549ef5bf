//! Moves each trial on, or ends it, by what live traffic shows.

use std::collections::BTreeSet;

use super::cause::Cause;
use super::routing::LiveRouting;
use super::stages::{Releases, stage_after};
use crate::mine::Miner;
use crate::model::*;
use crate::rollout::Environment;
use crate::store::{self, Store};

/// What a stage has shown so far.
pub(super) struct TrialProgress {
    pub measures: Vec<Measure>,
    /// How much of what the stage needs it has.
    pub progress: String,
    pub is_complete: bool,
}

impl Releases<'_> {
    /// A trial that cannot be read stays as it is, and its report says why.
    pub async fn watch(self, environment: &Environment, miner: Miner<'_>, stage: Step) -> store::Result<()> {
        for route in self.routing.routes() {
            let Some(trial) = route.trial.as_ref().filter(|trial| trial.stage() == stage) else { continue };
            let report = self.review(environment, miner, &route, trial).await.unwrap_or_else(|error| {
                tracing::warn!("the trial of {} is held up: {error:#}", trial.checkpoint);
                TrialReport {
                    trial: trial.id.clone(),
                    note: format!("held up: {error:#}"),
                    measures: Vec::new(),
                }
            });
            self.store.put(&report)?;
        }
        Ok(())
    }

    async fn review(
        self,
        environment: &Environment,
        miner: Miner<'_>,
        route: &Route,
        trial: &LiveTrial,
    ) -> anyhow::Result<TrialReport> {
        let progress = match trial.stage() {
            Step::Shadow => self.shadow(environment, route, trial).await,
            _ => self.canary(miner, trial).await,
        };
        let held_up = |error| TrialProgress {
            measures: Vec::new(),
            progress: format!("held up: {error:#}"),
            is_complete: false,
        };
        let TrialProgress { measures, progress: mut note, is_complete } = progress.unwrap_or_else(held_up);
        let is_overdue =
            (chrono::Utc::now() - trial.since).to_std().is_ok_and(|age| age > self.config.release.max_wait);
        let cause = |reason| Cause { measures: measures.clone(), ..Cause::own(reason) };
        match worst(&measures).filter(|measure| measure.outcome == GateOutcome::Blocked) {
            Some(harm) => drop(self.roll_back(route, &trial.checkpoint, cause(harm.reason.clone())).await?),
            None if !is_complete && is_overdue => {
                let reason = format!("it was undecided when release.max_wait ran out; {note}");
                self.roll_back(route, &trial.checkpoint, cause(reason)).await?;
            }
            None if !is_complete => {}
            None if trial.by_hand || self.config.gate.promote => {
                let next = stage_after(self.config, Some(trial.stage()));
                let reason = format!("{note}, and no harm");
                self.enter(route, next, &trial.checkpoint, cause(reason)).await?;
            }
            None => note += "; it goes on once gate.promote is true",
        }
        Ok(TrialReport { trial: trial.id.clone(), note, measures })
    }
}

/// Removes what is kept for trials that have ended. Their releases hold what they showed.
pub fn sweep_trials(store: &Store, routing: &LiveRouting) -> store::Result<()> {
    routing.settle(store)?;
    // Read first, so that a trial that begins meanwhile is in neither set.
    let mut ended =
        store.all().map(|it| it.map(|it: Release| it.id)).collect::<store::Result<BTreeSet<_>>>()?;
    for trial in routing.routes().into_iter().filter_map(|route| route.trial) {
        ended.remove(&trial.id);
    }
    store.remove_if(|it: &Exposure| Ok(ended.contains(&it.arm.trial)))?;
    store.remove_if(|it: &Shadowing| Ok(ended.contains(&it.trial)))?;
    store.remove_if(|it: &TrialReport| Ok(ended.contains(&it.trial))).map(drop)
}
