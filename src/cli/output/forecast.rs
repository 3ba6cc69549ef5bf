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

/// A call to a model that has no price is counted as 0.
pub fn cost_in_words(cost: f64) -> String {
    if cost == 0.0 {
        "at a cost that is unknown without input_price and output_price".into()
    } else if cost < 0.01 {
        "at a cost of under 0.01".into()
    } else {
        format!("at a cost of {cost:.2}")
    }
}

pub fn lines(dry_run: &DryRun) -> Vec<String> {
    let mut lines = Vec::new();
    let amounts = |Charge { calls, tokens, .. }: &Charge| format!("about {calls} calls and {tokens} tokens");
    if let Some(Forecast { tasks, rollouts, charge }) = &dry_run.rollouts {
        let cost = match dry_run.rollouts_have_prices {
            true if charge.cost == 0.0 => "at no cost".into(),
            true => cost_in_words(charge.cost),
            false => "at a cost that needs rollouts.input_price and output_price".into(),
        };
        lines.push(format!("{rollouts} new rollouts on {tasks} tasks: {}, {cost}", amounts(charge)));
    }
    lines.push(match &dry_run.plugins {
        Some(Charge { calls: 0, .. }) => "plugins ask no model".into(),
        Some(charge) => {
            format!("plugins, going by an earlier run: {}, {}", amounts(charge), cost_in_words(charge.cost))
        }
        None => {
            "plugins may ask models, and no earlier run shows how much; llm.daily_tokens is the cap".into()
        }
    });
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cost_is_shown_as_zero() {
        assert!(cost_in_words(0.0).contains("unknown"));
        assert_eq!(cost_in_words(0.004), "at a cost of under 0.01");
        assert_eq!(cost_in_words(1.5), "at a cost of 1.50");
    }
}
