//! Tokens and money, for each plugin, for all plugins and for rollouts, by the day in UTC.
//!
//! A request is charged its estimate before it is sent, and the difference afterwards. So requests in
//! flight cannot overspend together, and one whose usage is never learnt is not free.

use std::sync::Mutex;

use chrono::NaiveDate;

use super::Refusal;
use super::http::LlmError;
use crate::config::{Money, Prices};
use crate::model::{Charge, ROLLOUTS, Spend, Usage};
use crate::store::{self, Store};
use crate::sync::lock;

#[derive(Clone, Copy)]
pub struct Allowance {
    pub daily_tokens: u64,
    pub daily_cost: Option<Money>,
}

impl Allowance {
    /// The key of the limit that a day's charge is over, if any.
    pub fn passed_by(self, Charge { tokens, cost, .. }: Charge) -> Option<&'static str> {
        match self.daily_cost {
            _ if tokens > self.daily_tokens => Some("daily_tokens"),
            Some(Money(most)) if cost > most => Some("daily_cost"),
            _ => None,
        }
    }
}

/// Who pays for one request, and how many tokens it is expected to take.
pub(super) struct Bill<'a> {
    /// A plugin's name, or `ROLLOUTS`.
    pub spender: &'a str,
    pub allowance: Allowance,
    pub prices: Prices,
    pub input_tokens: u64,
    pub output_tokens: u64,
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

    /// Sends the request if the budget allows. The outer error is ours, and the inner one is the model's.
    pub async fn pay<T>(
        &self,
        Bill { spender, allowance, prices, input_tokens, output_tokens }: Bill<'_>,
        request: impl Future<Output = Result<(Result<T, LlmError>, Usage), LlmError>>,
    ) -> Result<Result<T, LlmError>, Refusal> {
        let charge = |usage: Usage| {
            prices.charge(
                usage.input_tokens.unwrap_or(input_tokens),
                usage.output_tokens.unwrap_or(output_tokens),
            )
        };
        let day = chrono::Utc::now().date_naive();
        let estimate = charge(Usage::default());
        self.reserve(day, spender, allowance, estimate)?;
        let (reply, actual) = match request.await {
            Ok((reply, usage)) => (reply, charge(usage)),
            Err(error) if error.is_free() => (Err(error), Charge::default()),
            Err(error) => (Err(error), estimate),
        };
        self.settle(day, spender, estimate, actual)?;
        Ok(reply)
    }

    fn reserve(&self, day: NaiveDate, plugin: &str, own: Allowance, estimate: Charge) -> Result<(), Refusal> {
        let _updating = lock(&self.updating);
        let spends = self.store.with_prefix(&format!("{day}/")).collect::<store::Result<Vec<Spend>>>()?;
        let tables = match plugin {
            ROLLOUTS => vec![("rollouts".into(), own, false)],
            _ => vec![(format!("plugin.{plugin}"), own, false), ("llm".into(), self.for_all, true)],
        };
        for (table, allowance, is_for_all) in tables {
            let counts = |spend: &&Spend| spend.plugin == plugin || is_for_all && spend.plugin != ROLLOUTS;
            let spent: Charge = spends.iter().filter(counts).map(|spend| spend.charge).sum();
            let Some(key) = allowance.passed_by(spent.plus(estimate)) else { continue };
            self.store.put(&Spend { refused: Some(estimate), ..self.spend(day, plugin)? })?;
            return Err(Refusal::OverBudget(format!(
                "today's budget is spent; raise {table}.{key}, or wait for midnight UTC"
            )));
        }
        Ok(self.replace(day, plugin, Charge::default(), estimate)?)
    }

    fn settle(&self, day: NaiveDate, plugin: &str, estimate: Charge, actual: Charge) -> store::Result<()> {
        let _updating = lock(&self.updating);
        self.replace(day, plugin, estimate, actual)
    }

    fn replace(&self, day: NaiveDate, plugin: &str, old: Charge, new: Charge) -> store::Result<()> {
        let spend = self.spend(day, plugin)?;
        self.store.put(&Spend { charge: spend.charge.less(old).plus(new), ..spend })
    }

    fn spend(&self, day: NaiveDate, plugin: &str) -> store::Result<Spend> {
        let nothing = || Spend { day, plugin: plugin.into(), charge: Charge::default(), refused: None };
        Ok(self.store.get(format!("{day}/{plugin}"))?.unwrap_or_else(nothing))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_named_when_it_is_reached_and_the_next_day_is_new() {
        let (store, _folder) = Store::temporary();
        let budget = Budget::new(store, Allowance { daily_tokens: 150, daily_cost: Some(Money(5.0)) });
        let own = Allowance { daily_tokens: 100, daily_cost: Some(Money(3.0)) };
        let today = NaiveDate::default();
        let reserve = |day, plugin, tokens, cost| {
            budget
                .reserve(day, plugin, own, Charge { calls: 1, tokens, cost })
                .err()
                .map_or(String::new(), |it| it.to_string())
        };
        assert_eq!(reserve(today, ROLLOUTS, 100, 3.0), "");
        assert!(reserve(today, ROLLOUTS, 1, 0.0).contains("rollouts.daily_tokens"));
        assert_eq!(reserve(today, "a", 100, 3.0), "");
        assert!(reserve(today, "a", 1, 0.0).contains("plugin.a.daily_tokens"));
        assert!(reserve(today, "a", 0, 0.1).contains("plugin.a.daily_cost"));
        assert!(reserve(today, "b", 51, 0.0).contains("llm.daily_tokens"));
        assert!(reserve(today, "b", 0, 2.1).contains("llm.daily_cost"));
        assert_eq!(reserve(today.succ_opt().unwrap(), "a", 100, 3.0), "");

        budget
            .settle(
                today,
                "a",
                Charge { calls: 1, tokens: 100, cost: 3.0 },
                Charge { calls: 1, tokens: 40, cost: 1.0 },
            )
            .unwrap();
        assert_eq!(reserve(today, "a", 60, 2.0), "");
        assert_ne!(reserve(today, "a", 1, 0.0), "");
    }
}
