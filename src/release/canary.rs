//! Compares the episodes that a checkpoint answers with those that it does not.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Releases;
use super::watch::Showing;
use crate::config::SplitBy;
use crate::learn::Learner;
use crate::model::{Canary, Exposure, LiveTrial, Mined, Target};
use crate::stats::{self, Reading};
use crate::store;

/// An episode that is open this many quiet spells after its start is read as it stands.
const MOST_QUIET_SPELLS: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_mins(1);

impl Releases<'_> {
    /// A few users who keep coming back could never fill a canary, so theirs is drawn by episode.
    pub(super) fn new_canary(self, target: &Target) -> store::Result<Canary> {
        let (share, mut users, mut episodes) = (self.config.release.canary_share.get(), BTreeSet::new(), 0);
        for mined in self.store.all::<Mined>() {
            let Mined { agent, user_keys, .. } = mined?;
            if let Some(user) = user_keys.into_iter().next().filter(|_| agent == target.agent) {
                users.insert(user);
                episodes += 1;
            }
        }
        let are_few = 2 * users.len() < episodes
            && share * (users.len() as f64) < self.config.release.canary_sources as f64;
        Ok(Canary { share, by_user: self.config.split.by == SplitBy::User && !are_few })
    }

    /// It reads no further than the first open episode, since the bad ones may be the last to close.
    pub(super) async fn canary(self, learner: Learner<'_>, trial: &LiveTrial) -> anyhow::Result<Showing> {
        let mut exposures =
            self.store.with_prefix(&format!("{}/", trial.id)).collect::<store::Result<Vec<Exposure>>>()?;
        exposures.sort_by_key(|exposure| exposure.at);
        let strayed = exposures.extract_if(.., |exposure| exposure.strayed).count();
        let patience = self.config.episodes.quiet.saturating_mul(MOST_QUIET_SPELLS).max(LEAST_PATIENCE);
        let (mut errors, mut failures) = (Vec::new(), Vec::new());
        for Exposure { arm, episode, erred, at, .. } in exposures {
            let is_overdue = (chrono::Utc::now() - at).to_std().is_ok_and(|age| age > patience);
            let Some(failed) = learner.has_failed(&episode, is_overdue).await? else { break };
            errors.push((arm.is_canary, Reading::Known(erred)));
            failures.push((arm.is_canary, failed));
        }
        let (alpha, wanted) = (self.config.release.alpha.get() / 2.0, self.config.release.canary_sources);
        let measures = vec![
            stats::compare_arms("errors", &errors, alpha),
            stats::compare_arms("failures", &failures, alpha),
        ];
        let compared = measures[1].sample_size;
        let mut progress = format!("the canary has {compared} of {wanted} closed episodes");
        progress.extend((strayed > 0).then(|| format!(", besides {strayed} that found an adapter gone")));
        Ok(Showing { measures, progress, is_complete: compared >= wanted })
    }
}
