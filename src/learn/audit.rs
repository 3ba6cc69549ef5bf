//! Applies the rubrics in use to episodes that they have not been applied to.

use std::collections::BTreeMap;

use super::{ATTEMPTS, Learner, with_remarks};
use crate::model::*;
use crate::plugin::Panelist;
use crate::store;

/// A rubric, and for one that compares with a reference, the episode's place in its mode.
type Application<'a> = (&'a Rubric, Option<Assignment>);

impl Learner<'_> {
    pub async fn audit(self) -> anyhow::Result<String> {
        let rubrics = self.store.rubrics_in_use()?;
        if rubrics.is_empty() {
            return Ok("no rubric is in use".into());
        }
        let (judge, scorers) =
            (self.session.qualified_judges()?.into_iter().next(), self.session.scorers_setup());
        let (mut waiting, mut later) = (Vec::new(), 0);
        for mined in self.store.mined_newest_first() {
            let mined = mined?;
            let applications =
                self.applications(&mined, rubrics.get(&mined.agent).map_or(&[], Vec::as_slice))?;
            let applied: Vec<_> =
                applications.iter().map(|(rubric, assignment)| (&rubric.id, assignment)).collect();
            let inputs = digest(&(&mined.last_call, applied, &scorers, &judge));
            let same = self.store.get::<Audited>(&mined.episode)?.filter(|audited| audited.inputs == inputs);
            let attempts = same.as_ref().map_or(0, |same| same.attempts);
            if attempts >= ATTEMPTS
                || same.is_some_and(|same| same.results.iter().all(|it| it.passed.is_some()))
            {
                continue;
            }
            if applications.is_empty() {
                self.store.remove::<Audited>(&mined.episode)?;
            } else if waiting.len() < self.config.audit.max_episodes.get() {
                waiting.push((
                    Audited { episode: mined.episode, inputs, attempts, results: Vec::new() },
                    applications,
                ));
            } else {
                later += 1;
            }
        }
        let audit = async |(audited, applications): (_, Vec<_>)| {
            self.audit_one(audited, &applications, judge.as_ref()).await
        };
        let outcomes = self.each(waiting, audit).await?;
        let gap = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
        let gap = format!("could not be scored, such as {}", gap.map_or("", String::as_str));
        let Count { passed, failed, unscored } =
            Count::of(&Vec::from_iter(outcomes.into_iter().map(Result::ok)));
        self.count_audits(rubrics.into_values().flatten())?;
        let note = match passed + failed + unscored {
            0 => "no episode is new to the rubrics in use".into(),
            all => format!("audited {all} episodes: {failed} fail a rubric, {passed} pass"),
        };
        Ok(with_remarks(note, [(unscored, &gap), (later, "wait for the next run")]))
    }

    fn applications<'a>(self, mined: &Mined, rubrics: &'a [Rubric]) -> store::Result<Vec<Application<'a>>> {
        let assignments =
            self.store.get::<Grouped>(&mined.episode)?.map(|it| it.assignments).unwrap_or_default();
        let apply = |rubric: &'a Rubric| {
            let known = assignments.iter().find(|it| it.mode == rubric.mode && it.reference.is_some());
            let needs_reference = rubric.criteria.iter().any(Criterion::needs_reference);
            (known.is_some() || !needs_reference).then(|| (rubric, known.cloned()))
        };
        Ok(rubrics.iter().filter_map(apply).collect())
    }

    /// Gives whether it passes them all, or why that is unknown.
    async fn audit_one(
        self,
        mut audited: Audited,
        applications: &[Application<'_>],
        judge: Option<&Panelist>,
    ) -> anyhow::Result<Result<bool, String>> {
        for (rubric, assignment) in applications {
            let Some(subject) = self.subject(&audited.episode, assignment.as_ref())? else { continue };
            let (reason, turn, quote) = Default::default();
            let mut result =
                AuditResult { rubric: rubric.id.clone(), passed: Some(true), reason, turn, quote };
            for criterion in &rubric.criteria {
                let score = self.session.score(&subject, criterion, judge).await;
                if score.passed() != Some(true) {
                    let (passed, Score { reason, turn, quote, .. }) = (score.passed(), score);
                    result = AuditResult { passed, reason: Some(reason), turn, quote, ..result };
                }
                if result.passed == Some(false) {
                    break;
                }
            }
            audited.results.push(result);
        }
        audited.attempts += u8::from(!self.session.is_any_spent());
        self.store.put(&audited)?;
        let first = |passed| audited.results.iter().find(|result| result.passed == passed);
        Ok(match (first(Some(false)), first(None)) {
            (None, Some(gap)) => {
                Err(format!("{}: {}", audited.episode, gap.reason.as_deref().unwrap_or_default()))
            }
            (failure, _) => Ok(failure.is_none()),
        })
    }

    fn count_audits(self, rubrics: impl Iterator<Item = Rubric>) -> store::Result<()> {
        let mut counts: BTreeMap<RubricId, Count> = BTreeMap::new();
        for audited in self.store.all::<Audited>() {
            audited?
                .results
                .into_iter()
                .for_each(|result| counts.entry(result.rubric).or_default().add(result.passed));
        }
        for rubric in rubrics {
            self.store.put(&Rubric { audit: counts.remove(&rubric.id).unwrap_or_default(), ..rubric })?;
        }
        Ok(())
    }
}
