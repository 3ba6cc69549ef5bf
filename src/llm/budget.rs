//! Tokens and money, for each plugin and for all, by the day in UTC.
//!
//! A request is charged its estimate before it is sent, and the difference afterwards. So requests in
//! flight cannot overspend together, and one whose usage is never learnt is not free.

use std::sync::Mutex;

use chrono::NaiveDate;

use super::Refusal;
use crate::config::{Model, Money};
use crate::model::Spend;
use crate::store::{self, Store, lock};

#[derive(Clone, Copy)]
pub struct Allowance {
    pub daily_tokens: u64,
    pub daily_cost: Option<Money>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Charge {
    tokens: u64,
    cost: f64,
}

impl Charge {
    pub fn of(model: &Model, input_tokens: u64, output_tokens: u64) -> Self {
        let price =
            |price: Option<Money>, tokens: u64| price.map_or(0.0, |price| price.0 * tokens as f64 / 1e6);
        Self {
            tokens: input_tokens.saturating_add(output_tokens),
            cost: price(model.input_price, input_tokens) + price(model.output_price, output_tokens),
        }
    }
}

pub(super) struct Budget {
    store: Store,
    for_all: Allowance,
    updating: Mutex<()>,
}

impl Budget {
    pub fn new(store: Store, for_all: Allowance) -> Self {
        Self { store, for_all, updating: Mutex::default() }
    }

    pub fn reserve(
        &self,
        day: NaiveDate,
        plugin: &str,
        own: Allowance,
        estimate: Charge,
    ) -> Result<(), Refusal> {
        let _updating = lock(&self.updating);
        let spends = self.store.with_prefix(&format!("{day}/")).collect::<store::Result<Vec<Spend>>>()?;
        for (table, allowance, is_for_all) in
            [(format!("plugin.{plugin}"), own, false), ("llm".into(), self.for_all, true)]
        {
            let counted = || spends.iter().filter(|spend| is_for_all || spend.plugin == plugin);
            let tokens = counted().fold(estimate.tokens, |sum, spend| sum.saturating_add(spend.tokens));
            let cost = estimate.cost + counted().map(|spend| spend.cost).sum::<f64>();
            let key = match allowance.daily_cost {
                _ if tokens > allowance.daily_tokens => "daily_tokens",
                Some(Money(most)) if cost > most => "daily_cost",
                _ => continue,
            };
            return Err(Refusal::OverBudget(format!(
                "today's budget is spent; raise {table}.{key}, or wait for midnight UTC"
            )));
        }
        Ok(self.replace(day, plugin, Charge::default(), estimate)?)
    }

    pub fn settle(
        &self,
        day: NaiveDate,
        plugin: &str,
        estimate: Charge,
        actual: Charge,
    ) -> store::Result<()> {
        let _updating = lock(&self.updating);
        self.replace(day, plugin, estimate, actual)
    }

    fn replace(&self, day: NaiveDate, plugin: &str, old: Charge, new: Charge) -> store::Result<()> {
        let spent = self.store.get::<Spend>(format!("{day}/{plugin}"))?;
        let (tokens, cost) = spent.map_or((0, 0.0), |spent| (spent.tokens, spent.cost));
        self.store.put(&Spend {
            day,
            plugin: plugin.into(),
            tokens: tokens.saturating_sub(old.tokens).saturating_add(new.tokens),
            cost: (cost - old.cost).max(0.0) + new.cost,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_named_when_it_is_reached_and_the_next_day_is_new() {
        let (store, _folder) = Store::temporary();
        let budget = Budget::new(store, Allowance { daily_tokens: 150, daily_cost: Some(Money(5.0)) });
        let (own, today) =
            (Allowance { daily_tokens: 100, daily_cost: Some(Money(3.0)) }, NaiveDate::default());
        let reserve = |day, plugin, tokens, cost| {
            budget
                .reserve(day, plugin, own, Charge { tokens, cost })
                .err()
                .map_or(String::new(), |it| it.to_string())
        };
        assert_eq!(reserve(today, "a", 100, 3.0), "");
        assert!(reserve(today, "a", 1, 0.0).contains("plugin.a.daily_tokens"));
        assert!(reserve(today, "a", 0, 0.1).contains("plugin.a.daily_cost"));
        assert!(reserve(today, "b", 51, 0.0).contains("llm.daily_tokens"));
        assert!(reserve(today, "b", 0, 2.1).contains("llm.daily_cost"));
        assert_eq!(reserve(today.succ_opt().unwrap(), "a", 100, 3.0), "");

        budget
            .settle(today, "a", Charge { tokens: 100, cost: 3.0 }, Charge { tokens: 40, cost: 1.0 })
            .unwrap();
        assert_eq!(reserve(today, "a", 60, 2.0), "");
        assert_ne!(reserve(today, "a", 1, 0.0), "");
    }
}
