//! Applies the rubrics in use to episodes that they have not been applied to.

use std::collections::BTreeMap;

use super::examples::subject;
use crate::config::Config;
use crate::llm::Parallel;
use crate::model::*;
use crate::plugin::{JudgeModel, Session};
use crate::store::{self, Reader, Record, Store};

/// A rubric, and for one that compares with a reference, the episode's place in its mode.
type Application<'a> = (&'a Rubric, Option<Assignment>);

const READER: Reader = Reader { name: "audit", tables: &[Mined::TABLE, Grouped::TABLE] };

#[derive(Default)]
pub struct AuditReport {
    pub has_rubrics: bool,
    pub passed: usize,
    pub failed: usize,
    pub unscored: Vec<Unscored>,
    /// For the next run.
    pub waiting: usize,
}

#[derive(Clone, Copy)]
pub struct Auditor<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl Auditor<'_> {
    pub async fn run(self) -> anyhow::Result<AuditReport> {
        let rubrics = self.store.rubrics_in_use()?;
        if rubrics.is_empty() {
            return Ok(AuditReport::default());
        }
        let judge = self.session.cheapest_judge()?;
        let scorers = self.session.scorers_setup();
        let rubric_ids = Vec::from_iter(rubrics.values().flatten().map(|rubric| &rubric.id));
        let backlog = self.store.backlog(&READER, &(self.session.setup()?, rubric_ids))?;
        let mut waiting = Vec::new();
        let mut pending = Vec::new();
        for mined in backlog.mined_newest_first()? {
            let mined = mined?;
            let applications =
                self.applications(&mined, rubrics.get(&mined.agent).map_or(&[], Vec::as_slice))?;
            let applied: Vec<_> =
                applications.iter().map(|(rubric, assignment)| (&rubric.id, assignment)).collect();
            let inputs = digest(&(&mined.last_call, applied, &scorers, &judge));
            let same = self.store.get::<Audited>(&mined.episode)?.filter(|audited| audited.inputs == inputs);
            let attempts = same.as_ref().map_or(0, |same| same.attempts);
            if attempts >= MAX_ATTEMPTS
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
                pending.push(mined.episode);
            }
        }
        let audit = async |(audited, applications): (_, Vec<_>)| {
            self.audit_one(audited, &applications, judge.as_ref()).await
        };
        let mut report = AuditReport { has_rubrics: true, waiting: pending.len(), ..AuditReport::default() };
        for audited in self.parallel.map(waiting, audit).await? {
            let first = |passed| audited.results.iter().find(|result| result.passed == passed);
            match (first(Some(false)), first(None)) {
                (Some(_), _) => report.failed += 1,
                (None, None) => report.passed += 1,
                (None, Some(result)) => report.unscored.push(Unscored {
                    episode: audited.episode.clone(),
                    reason: result.reason.clone().unwrap_or_default(),
                }),
            }
            pending.extend(first(None).map(|_| audited.episode.clone()));
        }
        if !backlog.is_empty() {
            self.count_audits(rubrics.into_values().flatten())?;
        }
        backlog.finish(pending)?;
        Ok(report)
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

    async fn audit_one(
        self,
        mut audited: Audited,
        applications: &[Application<'_>],
        judge: Option<&JudgeModel>,
    ) -> anyhow::Result<Audited> {
        for (rubric, assignment) in applications {
            let Some(subject) = subject(self.store, self.config, &audited.episode, assignment.as_ref())?
            else {
                continue;
            };
            let mut result = AuditResult {
                rubric: rubric.id.clone(),
                passed: Some(true),
                reason: None,
                turn: None,
                quote: String::new(),
            };
            for criterion in &rubric.criteria {
                let score = self.session.score(&subject, criterion, judge).await;
                if score.passed() != Some(true) {
                    let passed = score.passed();
                    let Score { reason, turn, quote, .. } = score;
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
        Ok(audited)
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
