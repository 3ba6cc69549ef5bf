//! Today's spend against each daily limit.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Config;
use crate::llm::Allowance;
use crate::model::{Charge, ROLLOUTS, Spend};
use crate::plugin::Plugins;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Budget {
    /// The config's table that sets it.
    pub table: String,
    #[serde(flatten)]
    pub spent: Charge,
    pub daily_tokens: u64,
    pub daily_cost: Option<f64>,
    /// The key of a limit that has refused a request, and would do so again.
    pub stopped_by: Option<String>,
}

pub fn budgets(config: &Config, plugins: &Plugins, today: &[Spend]) -> Vec<Budget> {
    let budget = |table: String, allowance: Allowance, spends: &[&Spend]| {
        let spent: Charge = spends.iter().map(|it| it.charge).sum();
        let mut refused = spends.iter().filter_map(|it| it.refused);
        Budget {
            table,
            spent,
            daily_tokens: allowance.daily_tokens,
            daily_cost: allowance.daily_cost.map(|money| money.0),
            stopped_by: refused.find_map(|it| allowance.passed_by(spent.plus(it))).map(Into::into),
        }
    };
    let (of_rollouts, of_plugins): (Vec<_>, Vec<_>) = today.iter().partition(|it| it.plugin == ROLLOUTS);
    let rollouts = &config.rollouts;
    let llm = &config.llm;
    let shared = [
        ("rollouts", rollouts.daily_tokens, rollouts.daily_cost, &of_rollouts),
        ("llm", llm.daily_tokens, llm.daily_cost, &of_plugins),
    ];
    let shared = shared.map(|(table, daily_tokens, daily_cost, spends)| {
        budget(table.into(), Allowance { daily_tokens, daily_cost }, spends)
    });
    let own = of_plugins
        .iter()
        .map(|it| budget(format!("plugin.{}", it.plugin), plugins.allowance(&it.plugin), &[it]));
    shared.into_iter().chain(own).collect()
}
