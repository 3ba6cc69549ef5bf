//! What `--dry-run` prints.

use super::show;
use crate::model::Charge;
use crate::rollout::Forecast;
use crate::schedule::DryRun;

pub fn print(dry_run: &DryRun, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return show::json(dry_run);
    }
    lines(dry_run).iter().try_for_each(|line| show::line(line))
}

pub fn lines(dry_run: &DryRun) -> Vec<String> {
    let mut lines = Vec::new();
    let amounts = |Charge { calls, tokens, .. }: &Charge| format!("about {calls} calls and {tokens} tokens");
    if let Some(Forecast { tasks, rollouts, charge }) = &dry_run.rollouts {
        let cost = match dry_run.rollouts_have_prices {
            true => format!("at a cost of {:.2}", charge.cost),
            false => "at a cost that needs rollouts.input_price and output_price".into(),
        };
        lines.push(format!("{rollouts} new rollouts on {tasks} tasks: {}, {cost}", amounts(charge)));
    }
    lines.push(match &dry_run.plugins {
        Some(Charge { calls: 0, .. }) => "plugins ask no model".into(),
        Some(charge) => {
            format!("plugins, going by an earlier run: {}, at a cost of {:.2}", amounts(charge), charge.cost)
        }
        None => {
            "plugins may ask models, and no earlier run shows how much; llm.daily_tokens is the cap".into()
        }
    });
    lines
}
