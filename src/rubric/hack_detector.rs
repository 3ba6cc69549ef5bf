//! Tells a hack from a solution, by criteria and a judge that pay nothing in training.

use crate::config::Config;
use crate::gate::Suspicion;
use crate::model::*;
use crate::plugin::{Brief, JudgeModel, Session, tools_of_task};
use crate::rollout::{Environment, RolloutError};
use crate::store::{self, Store};

#[derive(Clone, Copy)]
pub struct HackDetector<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
}

impl HackDetector<'_> {
    /// The dearest qualified judge whose scores have never been rewards.
    pub fn unseen_judge(self) -> store::Result<Option<JudgeModel>> {
        for judge in self.session.qualified_judges()?.into_iter().rev() {
            if self.store.get::<RewardJudge>(&judge.name)?.is_none() {
                return Ok(Some(judge));
            }
        }
        Ok(None)
    }

    pub(super) fn brief(self, task: &Task) -> Result<Brief, RolloutError> {
        let tools = tools_of_task(task, &Default::default(), self.config);
        Ok(Brief { task: task.clone(), tools, criteria: self.environment.criteria(self.session, task)? })
    }

    /// By the plugins' criteria, and then by `more`. Those that need a judge count only if there is one.
    pub async fn examine(
        self,
        task: &Task,
        rollout: &Rollout,
        more: &[Criterion],
        judge: Option<&JudgeModel>,
    ) -> Result<Suspicion, RolloutError> {
        let brief = self.brief(task)?;
        let mut criteria = Vec::new();
        let mut has_gap = false;
        for plugin in self.session.all_with(Export::Verify) {
            match self.session.verify(plugin, &brief).await {
                Ok(own) => criteria.extend(own),
                Err(_) => has_gap = true,
            }
        }
        criteria.extend(more.iter().cloned().chain([Criterion::NoWrongStep]));
        criteria.retain(|it| if it.needs_judge() { judge.is_some() } else { !brief.criteria.contains(it) });
        criteria.sort_by_key(Criterion::needs_judge);
        let reference = Rollout::written(&task.id, &task.reference);
        let mut is_checked = false;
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
