//! Tests proposed criteria on episodes that they were not drafted from.

use super::examples::{Example, Examples, subject};
use crate::config::Config;
use crate::llm::Parallel;
use crate::model::{Count, Criterion, CriterionTest};
use crate::plugin::{JudgeModel, Session, Subject};
use crate::stats;
use crate::store::{self, Store};

const MOST_TRIED: usize = 16;
const MOST_KEPT: usize = 8;
/// How much more of the failed episodes than of the good ones must fail it.
const LEAST_GAP: f64 = 0.3;
const MOST_CHANCE: f64 = 0.05;

#[derive(Clone, Copy)]
pub(super) struct CriterionTester<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl CriterionTester<'_> {
    pub async fn test(
        self,
        proposed: Vec<Criterion>,
        seen: &Examples<'_>,
        unseen: &Examples<'_>,
        judge: Option<&JudgeModel>,
    ) -> anyhow::Result<Vec<CriterionTest>> {
        let failed = self.subjects(&unseen.failed, seen)?;
        let mut good = self.subjects(&unseen.good, seen)?;
        good.extend(failed.iter().filter_map(corrected));

        let mut tests = Vec::<CriterionTest>::new();
        let mut kept_results = Vec::new();
        for criterion in proposed.into_iter().take(MOST_TRIED) {
            if tests.iter().any(|test| test.criterion == criterion) {
                continue;
            }
            let apply = async |subject| Ok(self.session.score(subject, &criterion, judge).await.passed());
            let on_failed = self.parallel.map(&failed, apply).await?;
            let on_good = self.parallel.map(&good, apply).await?;
            let results = [&on_failed[..], &on_good].concat();
            let on_failed = Count::of(&on_failed);
            let on_good = Count::of(&on_good);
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
            tests.push(CriterionTest { criterion, on_failed, on_good, dropped });
        }
        Ok(tests)
    }

    fn subjects(self, examples: &[Example], seen: &Examples) -> store::Result<Vec<Subject>> {
        let mut subjects = Vec::new();
        for example in examples {
            subjects.extend(subject(self.store, self.config, example.episode, example.assignment)?);
        }
        // A criterion may quote those that it was drafted from, whether or not it is kept.
        let quoted = Vec::from_iter(seen.episodes().iter().map(ToString::to_string));
        for subject in &mut subjects {
            subject.episode.transcript.quotes.extend(quoted.clone());
        }
        Ok(subjects)
    }
}

/// A failed subject with the right reply in its place, which is a good one.
fn corrected(failed: &Subject) -> Option<Subject> {
    let mut subject = failed.clone();
    *subject.episode.transcript.messages.last_mut()? = failed.reference.clone()?;
    subject.episode.transcript.finish_reasons.clear();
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
