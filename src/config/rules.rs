//! The operator's standing rules.

use serde::Deserialize;

use super::Config;
use crate::model::{Criterion, Prohibition, StandingRule, ToolOrder};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleTable {
    text: String,
    /// Empty for all.
    agents: Vec<String>,
    never_calls: Option<Prohibition>,
    calls_in_order: Option<ToolOrder>,
    custom: Option<String>,
}

impl RuleTable {
    fn checks(&self) -> impl Iterator<Item = Criterion> {
        let checks = [
            self.never_calls.clone().map(Criterion::NeverCalls),
            self.calls_in_order.clone().map(Criterion::CallsInOrder),
            self.custom.clone().map(|name| Criterion::Custom { name }),
        ];
        checks.into_iter().flatten()
    }
}

impl Config {
    pub fn rules_of(&self, agent: &str) -> Vec<StandingRule> {
        let applies =
            |table: &RuleTable| table.agents.is_empty() || table.agents.iter().any(|it| it == agent);
        let rule = |(name, table): (&String, &RuleTable)| StandingRule {
            name: name.clone(),
            text: table.text.clone(),
            check: table.checks().next(),
        };
        self.rules.iter().filter(|(_, table)| applies(table)).map(rule).collect()
    }

    pub fn rules_without_checks(&self) -> impl Iterator<Item = &String> {
        self.rules.iter().filter(|(_, table)| table.checks().next().is_none()).map(|(name, _)| name)
    }

    pub(super) fn check_rules(&self) -> Result<(), String> {
        for (name, table) in &self.rules {
            table.agents.iter().try_for_each(|agent| self.check_agent(&format!("rules.{name}"), agent))?;
            match table.checks().collect::<Vec<_>>().as_slice() {
                [] if table.text.trim().is_empty() => {
                    return Err(format!("rules.{name} is empty; give it a text or a check"));
                }
                [] => {}
                [check] => {
                    check.check().map_err(|error| format!("rules.{name} has a bad pattern: {error}"))?
                }
                _ => return Err(format!("rules.{name} has several checks; make a rule of each")),
            }
        }
        Ok(())
    }
}
