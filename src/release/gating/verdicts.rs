//! How long a verdict stands.

use super::eval_sets;
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::store::Store;

#[derive(Clone, Copy)]
pub struct Verdicts<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
}

impl Verdicts<'_> {
    /// A candidate's, against what is live now.
    pub fn standing(self, candidate: &CheckpointId, route: &Route) -> anyhow::Result<Option<Verdict>> {
        let Some(verdict) = self.store.get::<Verdict>(candidate)? else { return Ok(None) };
        let inputs = self.inputs(&route.target, route.checkpoint.as_ref(), false)?;
        Ok((verdict.inputs == inputs).then_some(verdict))
    }

    /// A digest of all that a verdict and its approval lapse with.
    pub(super) fn inputs(
        self,
        target: &Target,
        incumbent: Option<&CheckpointId>,
        is_recheck: bool,
    ) -> anyhow::Result<String> {
        let agent = &target.agent;
        let version = self.store.current_versions()?.remove(agent);
        let own_tasks = Vec::from_iter(eval_sets::read(self.config, target)?.into_iter().map(|task| task.id));
        let settings = self.config.gate.setup(agent);
        let inputs =
            digest(&(incumbent, is_recheck, version, settings, own_tasks, self.session.reward_setup(agent)?));
        let strikes = self.store.all().collect::<Result<Vec<Strike>, _>>()?;
        let struck = Vec::from_iter(strikes.iter().filter(|it| it.agent == *agent).map(|it| &it.lesson));
        // With none, it is the digest that earlier releases stored.
        Ok(if struck.is_empty() { inputs } else { digest(&(inputs, struck)) })
    }
}
