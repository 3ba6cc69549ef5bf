//! Which method each target learns by.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::{ClosedTarget, MethodName, Target};
use crate::store::{self, Store};

#[derive(Serialize)]
pub struct Methods {
    chosen: Option<MethodName>,
    closed: BTreeSet<Target>,
}

impl Methods {
    /// `chosen` is the operator's, if they have named one.
    pub fn read(store: &Store, chosen: Option<MethodName>) -> store::Result<Self> {
        let closed =
            store.all().map(|it| it.map(|it: ClosedTarget| it.target)).collect::<store::Result<_>>()?;
        Ok(Self { chosen, closed })
    }

    pub fn of(&self, target: &Target) -> MethodName {
        self.chosen.unwrap_or(if self.closed.contains(target) {
            MethodName::Examples
        } else {
            MethodName::Grpo
        })
    }
}
