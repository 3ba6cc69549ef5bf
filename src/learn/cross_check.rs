//! Tells a hack from a solution, by criteria and a judge that pay nothing in training.

use super::Learner;
use crate::env::EnvError;
use crate::model::*;
use crate::plugin::{Brief, Panelist, tools_of_task};
use crate::store;

pub enum Suspicion {
    Clean,
    /// It fails this, and the task's reference does not.
    Hack(Criterion),
    /// No criterion applies that does not pay it already.
    Unchecked,
    /// A plugin or the judge failed.
    Unknown,
}

impl Learner<'_> {
    /// The dearest qualified judge whose scores have never been rewards.
    pub fn unseen_judge(self) -> store::Result<Option<Panelist>> {
        for judge in self.session.qualified_judges()?.into_iter().rev() {
            if self.store.get::<Paymaster>(&judge.name)?.is_none() {
                return Ok(Some(judge));
            }
        }
        Ok(None)
    }

    pub(super) fn brief(self, task: &Task) -> Result<Brief, EnvError> {
        let tools = tools_of_task(task, &Default::default(), self.config);
        Ok(Brief { task: task.clone(), tools, criteria: self.environment.criteria(self.session, task)? })
    }

    /// By the plugins' criteria, and then by `more`. Those that need a judge count only if there is one.
    pub async fn cross_check(
        self,
        (task, rollout): (&Task, &Rollout),
        more: &[Criterion],
        judge: Option<&Panelist>,
    ) -> Result<Suspicion, EnvError> {
        let (brief, mut criteria, mut has_gap) = (self.brief(task)?, Vec::new(), false);
        for plugin in self.session.all_with(Export::Verify) {
            match self.session.verify(plugin, &brief).await {
                Ok(own) => criteria.extend(own),
                Err(_) => has_gap = true,
            }
        }
        criteria.extend(more.iter().cloned().chain([Criterion::NoWrongStep]));
        criteria.retain(|it| if it.needs_judge() { judge.is_some() } else { !brief.criteria.contains(it) });
        criteria.sort_by_key(Criterion::needs_judge);
        let (reference, mut is_checked) = (Rollout::written(&task.id, &task.reference), false);
        for criterion in criteria {
            let score = async |rollout| {
                self.environment.score_by(self.session, (task, rollout), &criterion, judge).await
            };
            let found = score(rollout).await;
            is_checked |= found.value.is_some();
            match found.passed() {
                Some(false) if score(&reference).await.passed() == Some(true) => {
                    return Ok(Suspicion::Hack(criterion));
                }
                // A plugin's rule may well have nothing to say of a rollout.
                None if criterion.needs_judge() || more.contains(&criterion) => has_gap = true,
                _ => {}
            }
        }
        Ok(match (has_gap, is_checked) {
            (true, _) => Suspicion::Unknown,
            (false, true) => Suspicion::Clean,
            (false, false) => Suspicion::Unchecked,
        })
    }

    pub fn hack(self, task: &Task, kind: &str, found_by: &str, messages: &[Message]) -> store::Result<Hack> {
        let rubric = task.drafted_rubric().map(|id| self.store.require::<Rubric>(id)).transpose()?;
        let (rubric, mode) = rubric.map(|rubric| (rubric.id, rubric.mode)).unzip();
        Ok(Hack {
            id: HackId::of(&(&task.id, messages)),
            task: task.id.clone(),
            rubric,
            mode,
            kind: kind.into(),
            found_by: found_by.into(),
            messages: messages.into(),
            caught_by: None,
            at: chrono::Utc::now(),
        })
    }
}
