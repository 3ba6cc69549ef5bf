//! Compares the episodes that a checkpoint answers with those that it does not.
//!
//! It compares how often episodes fail, and how often their calls have errors, among which is a call that the
//! proxy had to send again. The two tests share `release.alpha`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::stages::Releases;
use super::watch::TrialProgress;
use crate::config::SplitBy;
use crate::mine::Miner;
use crate::model::{Canary, Exposure, LiveTrial, Target};
use crate::stats::{self, Reading};
use crate::store;

/// An episode that is open this many quiet spells after its start is read as it stands.
const MOST_QUIET_SPELLS: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_mins(1);

impl Releases<'_> {
    /// A few users who keep coming back could never fill a canary, so theirs is drawn by episode.
    pub(super) fn new_canary(self, target: &Target) -> store::Result<Canary> {
        let share = self.config.release.canary_share.get();
        let mut users = BTreeSet::new();
        let mut episodes = 0;
        for mined in self.store.mined_of(&target.agent) {
            if let Some(user) = mined?.user_keys.into_iter().next() {
                users.insert(user);
                episodes += 1;
            }
        }
        let are_few = 2 * users.len() < episodes
            && share * (users.len() as f64) < self.config.release.canary_sources as f64;
        Ok(Canary { share, by_user: self.config.split.by == SplitBy::User && !are_few })
    }

    /// It reads no further than the first open episode, since the bad ones may be the last to close.
    pub(super) async fn canary(self, miner: Miner<'_>, trial: &LiveTrial) -> anyhow::Result<TrialProgress> {
        let mut exposures =
            self.store.with_prefix(&format!("{}/", trial.id)).collect::<store::Result<Vec<Exposure>>>()?;
        exposures.sort_by_key(|exposure| exposure.at);
        let strayed = exposures.extract_if(.., |exposure| exposure.strayed).count();
        let patience = self.config.episodes.quiet.saturating_mul(MOST_QUIET_SPELLS).max(LEAST_PATIENCE);
        let mut errors = Vec::new();
        let mut failures = Vec::new();
        for Exposure { arm, episode, erred, at, .. } in exposures {
            let is_overdue = (chrono::Utc::now() - at).to_std().is_ok_and(|age| age > patience);
            let Some(failed) = miner.has_failed(&episode, is_overdue).await? else { break };
            errors.push((arm.is_canary, Reading::Known(erred)));
            failures.push((arm.is_canary, failed));
        }
        let alpha = self.config.release.alpha.get() / 2.0;
        let wanted = self.config.release.canary_sources;
        let measures = vec![
            stats::compare_arms("errors", &errors, alpha),
            stats::compare_arms("failures", &failures, alpha),
        ];
        let compared = measures[1].sample_size;
        let mut progress = format!("the canary has {compared} of {wanted} closed episodes");
        progress.extend((strayed > 0).then(|| format!(", besides {strayed} that found an adapter gone")));
        Ok(TrialProgress { measures, progress, is_complete: compared >= wanted })
    }
}
