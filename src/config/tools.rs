//! What the operator knows of the agent's tools.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

table! {
    #[derive(Serialize)]
    Tools {
        read_only: BTreeSet<String> = BTreeSet::new(),
        changing: BTreeSet<String> = BTreeSet::new(),
    }
}

impl Tools {
    /// None for a tool that neither list has.
    pub fn is_read_only(&self, name: &str) -> Option<bool> {
        (self.read_only.contains(name) || self.changing.contains(name)).then(|| self.read_only.contains(name))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.read_only.intersection(&self.changing).next() {
            Some(name) => {
                Err(format!("{name} is in both tools.read_only and tools.changing; keep it in one"))
            }
            None => Ok(()),
        }
    }
}
