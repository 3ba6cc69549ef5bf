//! Who takes a step of a release, and why.

use crate::model::*;

/// Who takes a step, and why.
#[derive(Default)]
pub(super) struct Cause {
    pub by: Option<String>,
    pub reason: String,
    pub forced: bool,
    pub measures: Vec<Measure>,
}

impl Cause {
    pub fn own(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    /// `route` is as the step leaves it.
    pub fn release(self, step: Step, checkpoint: Option<&CheckpointId>, route: &Route) -> Release {
        let Self { by, reason, forced, measures } = self;
        let target = route.target.clone();
        let checkpoint = checkpoint.cloned();
        let live = route.checkpoint.clone();
        Release {
            id: ReleaseId::fresh(),
            at: chrono::Utc::now(),
            target,
            step,
            checkpoint,
            live,
            by,
            reason,
            forced,
            measures,
        }
    }
}
