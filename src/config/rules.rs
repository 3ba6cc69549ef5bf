//! The operator's standing rules.

use serde::Deserialize;

use crate::model::{Criterion, Prohibition, ToolOrder};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleTable {
    pub(super) text: String,
    /// Empty for all.
    pub(super) agents: Vec<String>,
    never_calls: Option<Prohibition>,
    calls_in_order: Option<ToolOrder>,
    custom: Option<String>,
}

impl RuleTable {
    pub(super) fn checks(&self) -> impl Iterator<Item = Criterion> {
        let checks = [
            self.never_calls.clone().map(Criterion::NeverCalls),
            self.calls_in_order.clone().map(Criterion::CallsInOrder),
            self.custom.clone().map(|name| Criterion::Custom { name }),
        ];
        checks.into_iter().flatten()
    }
}
