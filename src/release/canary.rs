//! Compares the episodes that a checkpoint answers with those that it does not.

use super::Releases;
use super::watch::Showing;
use crate::learn::Learner;
use crate::model::{Exposure, LiveTrial};
use crate::stats::{self, Reading};
use crate::store;

impl Releases<'_> {
    pub(super) async fn canary(self, learner: Learner<'_>, trial: &LiveTrial) -> anyhow::Result<Showing> {
        let mut exposures =
            self.store.with_prefix(&format!("{}/", trial.id)).collect::<store::Result<Vec<Exposure>>>()?;
        exposures.sort_by_key(|exposure| exposure.at);
        let (mut errors, mut failures) = (Vec::new(), Vec::new());
        for Exposure { arm, episode, erred, .. } in exposures.into_iter().filter(|exposure| !exposure.strayed)
        {
            let failed = learner.has_failed(&episode).await?;
            errors.push((
                arm.is_canary,
                if failed == Reading::Pending { failed } else { Reading::Known(erred) },
            ));
            failures.push((arm.is_canary, failed));
        }
        let (alpha, wanted) = (self.config.release.alpha.get() / 2.0, self.config.release.canary_sources);
        let measures = vec![
            stats::compare_arms("errors", &errors, alpha),
            stats::compare_arms("failures", &failures, alpha),
        ];
        let compared = measures[1].sample_size;
        let progress = format!("the canary has {compared} of {wanted} closed episodes");
        Ok(Showing { measures, progress, is_complete: compared >= wanted })
    }
}
