//! What rollouts would take, with no call to a model.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::environment::Environment;
use super::policy::Policy;
use crate::model::{Charge, Rollout, Task, estimated_tokens, unsigned};
use crate::store;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    pub tasks: usize,
    pub rollouts: usize,
    #[serde(flatten)]
    pub charge: Charge,
}

impl Environment {
    /// Adds the policy's first `count` rollouts on the task, less those that are stored. Each is taken to be
    /// as long as the reference, and `at_once` of them to begin with one request.
    pub fn forecast(
        &self,
        task: &Task,
        policy: Policy,
        count: usize,
        at_once: usize,
        forecast: &mut Forecast,
    ) -> store::Result<()> {
        let mut new = 0_usize;
        for id in self.series(task, policy, count) {
            new +=
                usize::from(self.store.get::<Rollout>(&id)?.is_none_or(|rollout| rollout.ending.is_none()));
        }
        let opening = self.opening(task, policy.hinted);
        let mut prompt = estimated_tokens(&(unsigned(&opening.messages), opening.tools));
        let prices = policy.endpoint.map_or(self.config.rollouts.prices(), |endpoint| endpoint.0.prices());
        for (at, message) in unsigned(&task.reference).iter().enumerate() {
            let tokens = estimated_tokens(message);
            if message.is_assistant() {
                let together = if at == 0 && policy.program.is_none() { at_once } else { 1 };
                let requests = (0..new).step_by(together).map(|first| together.min(new - first) as u64);
                forecast.charge = requests
                    .map(|replies| prices.charge(prompt, replies * tokens))
                    .fold(forecast.charge, Charge::plus);
            }
            prompt += tokens;
        }
        forecast.rollouts += new;
        Ok(())
    }
}
