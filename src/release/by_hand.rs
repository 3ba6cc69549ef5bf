//! What a person does to a release.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cause::Cause;
use super::gating::Verdicts;
use super::promotion::Consequence;
use super::stages::{Releases, stage_after};
use super::trace;
use crate::model::*;
use crate::{gate, store};

const BASE: &str = "base";
const MOST_BYTES: usize = 4000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Act {
    Promote,
    Rollback,
    Pin,
    Unpin,
    Approve,
    Decline,
}

/// The body of `POST /releases`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub act: Act,
    /// It is named, so that a repeated request cannot go two steps. `base` for a pin on the base model.
    pub checkpoint: String,
    #[serde(default)]
    pub by: String,
    pub reason: String,
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub now: bool,
    /// With `base`, where there are several.
    pub agent: Option<String>,
    pub model: Option<String>,
}

impl Order {
    pub fn check(&self) -> Result<(), String> {
        for (key, text) in [("by", &self.by), ("reason", &self.reason)] {
            if text.trim().is_empty() || text.len() > MOST_BYTES {
                return Err(format!(
                    "`{key}` goes on the record; give some text, of {MOST_BYTES} bytes at most"
                ));
            }
        }
        let is_misplaced = (self.force || self.now) && self.act != Act::Promote;
        if is_misplaced { Err("`force` and `now` are for `promote`; leave them out".into()) } else { Ok(()) }
    }

    fn cause(&self) -> Cause {
        Cause { by: Some(self.by.clone()), ..Cause::own(&self.reason) }
    }
}

impl Releases<'_> {
    /// Gives the steps that were taken.
    pub async fn carry_out(self, order: &Order, verdicts: Verdicts<'_>) -> anyhow::Result<Vec<Release>> {
        self.routing.settle(self.store)?;
        if matches!(order.act, Act::Pin | Act::Unpin) {
            return Ok(vec![self.pin(order).await?]);
        }
        let checkpoint: Checkpoint = self.store.require(&order.checkpoint)?;
        let id = &checkpoint.id;
        let route = &self.routing.route(&checkpoint.target);
        match order.act {
            Act::Promote => Ok(vec![self.promote(order, verdicts, &checkpoint, route).await?]),
            Act::Rollback => {
                let is_in_service = route.in_service().any(|it| it == id);
                ensure!(is_in_service, "{id} is not live or on trial; `outrigger status` shows what is");
                Ok(vec![self.roll_back(route, id, order.cause()).await?])
            }
            _ => self.answer_for(order, verdicts, id, route).await,
        }
    }

    async fn promote(
        self,
        order: &Order,
        verdicts: Verdicts<'_>,
        checkpoint: &Checkpoint,
        route: &Route,
    ) -> anyhow::Result<Release> {
        let id = &checkpoint.id;
        ensure!(route.checkpoint.as_ref() != Some(id), "{id} is live already");
        let obstacle = match (&route.trial, verdicts.standing(id, route)?) {
            (Some(trial), _) if trial.checkpoint != *id => {
                bail!("{} is on trial; wait for that to end, or roll it back", trial.checkpoint)
            }
            (Some(_), _) if order.now => None,
            (Some(_), _) => bail!("{id} is on trial already; pass --now to give it all the traffic"),
            _ if checkpoint.rolled_back => Some("it was rolled back".into()),
            (_, None) => {
                Some("it has no verdict against what is live now; `outrigger run gate` gives one".into())
            }
            (_, Some(Verdict { evidence, .. })) => {
                Some(evidence.reason).filter(|_| evidence.verdict != Decision::Promote)
            }
        };
        if let Some(obstacle) = &obstacle {
            ensure!(
                order.force,
                "{id} has not passed the gates: {obstacle}; pass --force to release it anyway"
            );
            self.check_approver(order)?;
        }
        let stage = if order.now { Step::Live } else { stage_after(self.config, None) };
        self.enter(route, stage, id, Cause { forced: obstacle.is_some(), ..order.cause() }).await
    }

    /// Approves or declines.
    async fn answer_for(
        self,
        order: &Order,
        verdicts: Verdicts<'_>,
        id: &CheckpointId,
        route: &Route,
    ) -> anyhow::Result<Vec<Release>> {
        let verdict = verdicts.standing(id, route)?.filter(|verdict| verdict.awaits_approval);
        let mut verdict = verdict.with_context(|| {
            format!(
                "{id} awaits no approval, or its verdict has lapsed since the live checkpoint, the agent or the \
                 gates changed; `outrigger run gate` says where it stands"
            )
        })?;
        self.check_approver(order)?;
        let (step, outcome, verb) = match order.act {
            Act::Approve => (Step::Approve, GateOutcome::Passed, "approved"),
            _ => (Step::Decline, GateOutcome::Blocked, "declined"),
        };
        let Evidence { mut gates, scores, .. } = verdict.evidence;
        gates.pop();
        gates.push(GateResult::new(
            GateKind::Approval,
            outcome,
            format!("{} {verb} it: {}", order.by, order.reason),
        ));
        verdict.evidence = gate::decide(gates, scores);
        verdict.awaits_approval = false;
        let answer = order.cause().release(step, Some(id), route);
        let mut changes = store::Changes::default();
        changes.put(&verdict);
        changes.put(&answer);
        self.store.commit(changes)?;
        self.store.flush()?;
        trace::export_step(self.store, &answer).await;
        let next = self
            .follow(&verdict)
            .await
            .with_context(|| format!("{id} is {verb}, and the next `gate` goes on"))?;
        Ok(match next {
            Consequence::Step(next) => vec![answer, *next],
            Consequence::None | Consequence::Held(_) => vec![answer],
        })
    }

    fn check_approver(self, order: &Order) -> anyhow::Result<()> {
        let approvers = &self.config.gate.approvers;
        let may = approvers.is_empty() || approvers.contains(&order.by);
        ensure!(may, "{:?} is not in gate.approvers; ask one of {}", order.by, approvers.join(", "));
        Ok(())
    }

    /// A pin ends any trial.
    async fn pin(self, order: &Order) -> anyhow::Result<Release> {
        let route = self.route_named(order)?;
        let pinned = order.act == Act::Pin;
        let name = &order.checkpoint;
        let live = route.checkpoint.as_ref().map_or(BASE, AsRef::as_ref);
        ensure!(live == name, "{live} is live, not {name}; name that, or promote or roll back first");
        ensure!(route.pinned != pinned, "{name} is {}", if pinned { "pinned already" } else { "not pinned" });
        let next = Route { pinned, trial: route.trial.clone().filter(|_| !pinned), ..route.clone() };
        let release = order.cause().release(
            if pinned { Step::Pin } else { Step::Unpin },
            next.checkpoint.as_ref(),
            &next,
        );
        self.take(&route, next, release).await
    }

    fn route_named(self, order: &Order) -> anyhow::Result<Route> {
        if order.checkpoint != BASE {
            return Ok(self.routing.route(&self.store.require::<Checkpoint>(&order.checkpoint)?.target));
        }
        let mut targets: BTreeSet<_> = self.routing.routes().into_iter().map(|route| route.target).collect();
        for batch in self.store.all::<Batch>() {
            targets.insert(batch?.target);
        }
        let fits =
            |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|wanted| wanted == name);
        targets.retain(|target| fits(&order.agent, &target.agent) && fits(&order.model, &target.model));
        match &Vec::from_iter(&targets)[..] {
            [target] => Ok(self.routing.route(target)),
            [] => bail!("no such agent and model has a batch yet; `outrigger batches` lists those that do"),
            several => {
                let names: Vec<_> = several.iter().map(ToString::to_string).collect();
                bail!("`base` could mean {}; pass --agent or --model", names.join(", or "))
            }
        }
    }
}
