//! How long a verdict stands, and what it leads to.

use super::eval_sets;
use crate::learn::Learner;
use crate::model::*;
use crate::release::Releases;
use crate::release::stages::Cause;

/// What keeps a verdict from taking effect, if it called for anything.
type Hold = Option<&'static str>;

/// A digest of all that a verdict and its approval lapse with.
pub(super) fn inputs(
    learner: Learner,
    target: &Target,
    incumbent: Option<&CheckpointId>,
    is_recheck: bool,
) -> anyhow::Result<String> {
    let (Learner { store, config, .. }, agent) = (learner, &target.agent);
    let version = store.current_versions()?.remove(agent);
    let own_tasks = Vec::from_iter(eval_sets::read(config, target)?.into_iter().map(|task| task.id));
    Ok(digest(&(
        incumbent,
        is_recheck,
        version,
        config.gate.setup(agent),
        own_tasks,
        learner.scoring(agent)?,
    )))
}

/// A candidate's, against what is live now.
pub fn standing_verdict(
    learner: Learner,
    candidate: &CheckpointId,
    route: &Route,
) -> anyhow::Result<Option<Verdict>> {
    let Some(verdict) = learner.store.get::<Verdict>(candidate)? else { return Ok(None) };
    Ok((verdict.inputs == inputs(learner, &route.target, route.checkpoint.as_ref(), false)?)
        .then_some(verdict))
}

impl Releases<'_> {
    /// Releases a candidate that has passed, or rolls back a live checkpoint that has not.
    pub(in crate::release) async fn follow(self, verdict: &Verdict) -> anyhow::Result<Result<Release, Hold>> {
        let (Verdict { candidate, evidence, .. }, route) = (verdict, self.routing.route(&verdict.target));
        let expected = if verdict.is_recheck { Some(candidate) } else { verdict.incumbent.as_ref() };
        let was_overruled =
            |it: &Release| it.checkpoint.as_ref() == Some(candidate) && it.forced && it.at > verdict.at;
        let hold = match (verdict.is_recheck, evidence.verdict) {
            (_, Decision::Undecided) | (true, Decision::Promote) | (false, Decision::Reject) => None,
            _ if !verdict.is_final() => Some("it stays live, since the fault may be the server's"),
            _ if route.checkpoint.as_ref() != expected => Some("what is live changed meanwhile"),
            _ if route.pinned => Some("nothing changes while the routing is pinned"),
            (false, _) if route.trial.is_some() => Some("a trial began meanwhile"),
            (false, _) if self.store.require::<Checkpoint>(candidate)?.rolled_back => {
                Some("it was rolled back")
            }
            (false, _) if !self.config.gate.promote => {
                Some("it is released once gate.promote is true, or by `promote`")
            }
            (false, _) => {
                let cause = Cause::own(&evidence.reason);
                return self.enter(&route, self.stage_after(None), candidate, cause).await.map(Ok);
            }
            _ if !self.config.gate.promote => {
                Some("it stays live while gate.promote is false; use `rollback`")
            }
            _ if self.store.all::<Release>().flatten().any(|it| was_overruled(&it)) => {
                Some("it stays live, since a person has forced it")
            }
            _ => {
                let cause = Cause::own(format!("with the agent's new version, {}", evidence.reason));
                return self.roll_back(&route, candidate, cause).await.map(Ok);
            }
        };
        Ok(Err(hold))
    }
}
