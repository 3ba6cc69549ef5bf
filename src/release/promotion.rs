//! What a verdict leads to.

use super::cause::Cause;
use super::stages::{Releases, stage_after};
use crate::model::*;
use crate::store;

pub enum Consequence {
    /// The verdict calls for no change.
    None,
    Step(Box<Release>),
    Held(ReleaseHold),
}

/// What keeps a verdict from taking effect.
#[derive(Clone, Copy)]
pub enum ReleaseHold {
    MayBeTheServersFault,
    LiveChanged,
    Pinned,
    TrialBegan,
    RolledBack,
    PromotionIsOff,
    RollbackIsOff,
    Forced,
}

impl Releases<'_> {
    /// Releases a candidate that has passed, or rolls back a live checkpoint that has not.
    pub(super) async fn follow(self, verdict: &Verdict) -> anyhow::Result<Consequence> {
        let Verdict { candidate, evidence, is_recheck, .. } = verdict;
        let calls_for_a_step = if *is_recheck { Decision::Reject } else { Decision::Promote };
        if evidence.verdict != calls_for_a_step {
            return Ok(Consequence::None);
        }
        let route = self.routing.route(&verdict.target);
        if let Some(hold) = self.hold_on(verdict, &route)? {
            return Ok(Consequence::Held(hold));
        }
        let step = if *is_recheck {
            let cause = Cause::own(format!("with the agent's new version, {}", evidence.reason));
            self.roll_back(&route, candidate, cause).await?
        } else {
            self.enter(&route, stage_after(self.config, None), candidate, Cause::own(&evidence.reason))
                .await?
        };
        Ok(Consequence::Step(step.into()))
    }

    fn hold_on(self, verdict: &Verdict, route: &Route) -> store::Result<Option<ReleaseHold>> {
        let candidate = &verdict.candidate;
        let expected = if verdict.is_recheck { Some(candidate) } else { verdict.incumbent.as_ref() };
        let overrules =
            |it: Release| it.checkpoint.as_ref() == Some(candidate) && it.forced && it.at > verdict.at;
        Ok(Some(match verdict.is_recheck {
            _ if !verdict.is_final() => ReleaseHold::MayBeTheServersFault,
            _ if route.checkpoint.as_ref() != expected => ReleaseHold::LiveChanged,
            _ if route.pinned => ReleaseHold::Pinned,
            false if route.trial.is_some() => ReleaseHold::TrialBegan,
            false if self.store.require::<Checkpoint>(candidate)?.rolled_back => ReleaseHold::RolledBack,
            false if !self.config.gate.promote => ReleaseHold::PromotionIsOff,
            true if !self.config.gate.promote => ReleaseHold::RollbackIsOff,
            true if self.store.all().flatten().any(overrules) => ReleaseHold::Forced,
            _ => return Ok(None),
        }))
    }
}
