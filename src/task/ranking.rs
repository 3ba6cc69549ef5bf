//! What calibration and curation both go by.

use std::collections::BTreeMap;

use crate::model::{Calibration, CheckpointId, FailureMode, Routing, RubricId, Task};
use crate::store::{self, Store};

/// By rubric in use, how many sources show its failure mode.
pub(super) struct Importance(BTreeMap<RubricId, usize>);

impl Importance {
    pub fn read(store: &Store) -> store::Result<Self> {
        let mut sources = BTreeMap::new();
        for rubric in store.rubrics_in_use()?.into_values().flatten() {
            let mode = store.get::<FailureMode>(&rubric.mode)?;
            sources.insert(rubric.id, mode.map_or(0, |mode| mode.extent.sources));
        }
        Ok(Self(sources))
    }

    pub fn of(&self, task: &Task) -> usize {
        task.drafted_rubric().and_then(|rubric| self.0.get(rubric)).copied().unwrap_or(0)
    }
}

/// The task's calibration, if the checkpoint that it measured is still the live one.
pub(super) fn live_calibration(
    store: &Store,
    routing: &Routing,
    task: &Task,
) -> store::Result<Option<Calibration>> {
    let calibration = store.get::<Calibration>(&task.id)?;
    Ok(calibration.filter(|calibration| calibration.checkpoint.as_ref() == live_checkpoint(routing, task)))
}

pub(super) fn live_checkpoint<'a>(routing: &'a Routing, task: &Task) -> Option<&'a CheckpointId> {
    routing.get(&task.setup.target()?)
}
