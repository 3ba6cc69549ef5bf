//! Tries proposed criteria on episodes that they were not drafted from.

use super::Learner;
use super::draft::Examples;
use crate::model::{Assignment, Count, Criterion, EpisodeId, Trial};
use crate::plugin::{Panelist, Subject};
use crate::{stats, store};

const MOST_TRIED: usize = 16;
const MOST_KEPT: usize = 8;
/// How much more of the failed episodes than of the good ones must fail it.
const LEAST_GAP: f64 = 0.3;
const MOST_CHANCE: f64 = 0.05;

impl Learner<'_> {
    pub(super) async fn try_criteria(
        self,
        proposed: Vec<Criterion>,
        seen: &Examples<'_>,
        unseen: &Examples<'_>,
        judge: Option<&Panelist>,
    ) -> anyhow::Result<Vec<Trial>> {
        let mut subjects = [Vec::new(), Vec::new()];
        for (class, examples) in unseen.iter().enumerate() {
            for example in examples {
                subjects[class].extend(self.subject(example.episode, example.assignment)?);
            }
        }
        // A criterion may quote those that it was drafted from, whether or not it is kept.
        for subject in subjects.iter_mut().flatten() {
            subject.source.transcript.quotes.extend(seen.iter().flatten().map(|it| it.episode.to_string()));
        }
        let corrected: Vec<_> = subjects[0].iter().filter_map(corrected).collect();
        subjects[1].extend(corrected);

        let (mut trials, mut kept_results) = (Vec::<Trial>::new(), Vec::new());
        for criterion in proposed.into_iter().take(MOST_TRIED) {
            if trials.iter().any(|trial| trial.criterion == criterion) {
                continue;
            }
            let apply = async |subject| Ok(self.session.score(subject, &criterion, judge).await.passed());
            let results = [self.each(&subjects[0], apply).await?, self.each(&subjects[1], apply).await?];
            let [on_failed, on_good] = [&results[0], &results[1]].map(|results| Count::of(results));
            // Checks are free, and two that agree here can differ on a rollout. Each question costs a judge's time.
            let dropped = match weakness(on_failed, on_good) {
                Some(_) if criterion.needs_judge() && judge.is_none() => {
                    Some("needs a judge, and none has qualified".into())
                }
                None if criterion.needs_judge() && kept_results.contains(&results) => {
                    Some("repeats an earlier criterion".into())
                }
                None if kept_results.len() == MOST_KEPT => {
                    Some(format!("came after {MOST_KEPT} that were kept"))
                }
                weakness => weakness,
            };
            kept_results.extend(dropped.is_none().then_some(results));
            trials.push(Trial { criterion, on_failed, on_good, dropped });
        }
        Ok(trials)
    }

    /// The one reply, if what it should have been is known, and otherwise the whole episode. The team's
    /// feedback is left out, since a rollout has none.
    pub(super) fn subject(
        self,
        episode: &EpisodeId,
        assignment: Option<&Assignment>,
    ) -> store::Result<Option<Subject>> {
        let Some(mut source) = self.source(episode)? else { return Ok(None) };
        source.feedback.clear();
        let Some(Assignment { turn, reference: Some(reference), .. }) = assignment else {
            return Ok(Some(source.into()));
        };
        source.transcript = source.transcript.ending_at(*turn);
        Ok(Some(Subject { source, reference: Some(reference.clone()), state: None })
            .filter(|it| !it.source.transcript.replies.is_empty()))
    }
}

/// A failed subject with the right reply in its place, which is a good one.
fn corrected(failed: &Subject) -> Option<Subject> {
    let mut subject = failed.clone();
    *subject.source.transcript.messages.last_mut()? = failed.reference.clone()?;
    subject.source.transcript.finish_reasons.clear();
    Some(subject)
}

fn weakness(on_failed: Count, on_good: Count) -> Option<String> {
    let [failed, good] = [on_failed, on_good].map(|count| count.passed + count.failed);
    let gap = on_failed.failed as f64 / failed as f64 - on_good.failed as f64 / good as f64;
    let chance =
        stats::chance_of_excess([on_failed.failed, on_failed.passed], [on_good.failed, on_good.passed]);
    let is_proven = gap >= LEAST_GAP && chance <= MOST_CHANCE + 1e-9;
    (!is_proven).then(|| {
        format!(
            "caught {} of {failed} failed episodes and {} of {good} good ones, which is too little to tell them apart",
            on_failed.failed, on_good.failed
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_kept([caught, failed]: [usize; 2], [false_alarms, good]: [usize; 2]) -> bool {
        let count = |failed, all| Count { failed, passed: all - failed, unscored: 0 };
        weakness(count(caught, failed), count(false_alarms, good)).is_none()
    }

    #[test]
    fn a_criterion_needs_a_wide_gap_and_enough_episodes() {
        assert!(is_kept([3, 3], [0, 3]) && is_kept([12, 30], [1, 30]));
        assert!(!is_kept([2, 2], [0, 2]) && !is_kept([8, 32], [0, 32]) && !is_kept([9, 9], [0, 0]));
    }

    #[test]
    fn a_coin_is_seldom_kept() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [3, 10, 32] {
            let mut tosses = || [(0..size).filter(|_| random.bool()).count(), size];
            assert!((0..2000).filter(|_| is_kept(tosses(), tosses())).count() <= 100);
        }
    }
}
