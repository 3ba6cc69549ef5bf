//! A rollout's reward: its task's criteria, and the operator's standing rules.

use super::{EnvError, Environment};
use crate::model::{Criterion, Rollout, Rubric, Score, Split, Task, TaskRubric, Transcript, digest};
use crate::plugin::{Session, Source, Subject};

const MOST_COMPARED: usize = 16;

impl Environment {
    /// Gives the rollout with its scores. Asking again retries a reward that is unknown.
    pub async fn score(&self, session: &Session<'_>, id: &str) -> Result<Rollout, EnvError> {
        let mut rollout = self.finished(id)?;
        let task: Task = self.store.require(&rollout.task)?;
        let judge = session.qualified_judges()?.into_iter().next();
        let criteria = self.criteria(&task, !session.judges().is_empty())?;
        let judge = judge.filter(|_| criteria.iter().any(Criterion::needs_judge));
        let scored_by = digest(&(&criteria, session.scorers_setup(), &judge));
        if rollout.reward().is_none() || rollout.scored_by != scored_by {
            let subject = self.subject(&task, &rollout);
            let scores = criteria.iter().map(|criterion| session.score(&subject, criterion, judge.as_ref()));
            rollout.scores = futures_util::future::join_all(scores).await;
            rollout.scored_by = scored_by;
            // It may have been erased while a judge was reading it.
            self.store.require::<Task>(&task.id)?;
            self.store.put(&rollout)?;
        }
        Ok(rollout)
    }

    /// Has a judge score rollouts of one training task against each other. Such a score means nothing
    /// outside its group, so it is not stored, and no gate sees it.
    pub async fn compare(&self, session: &Session<'_>, ids: &[String]) -> Result<Vec<Score>, EnvError> {
        let refuse = |why: &str| Err(EnvError::Conflict(why.into()));
        if !(2..=MOST_COMPARED).contains(&ids.len()) {
            return refuse(&format!("name 2 to {MOST_COMPARED} rollouts to compare"));
        }
        let rollouts = ids.iter().map(|id| self.finished(id)).collect::<Result<Vec<_>, _>>()?;
        let task: Task = self.store.require(&rollouts[0].task)?;
        if task.side.split != Split::Train || rollouts.iter().any(|rollout| rollout.task != task.id) {
            return refuse("only rollouts of one training task can be compared; score the others one by one");
        }
        let Some(judge) = session.qualified_judges()?.into_iter().next() else {
            return refuse("no judge has qualified; `outrigger judges` says why");
        };
        let subjects: Vec<_> = rollouts.iter().map(|rollout| self.subject(&task, rollout)).collect();
        Ok(session.compare(&subjects, &judge).await)
    }

    fn finished(&self, id: &str) -> Result<Rollout, EnvError> {
        let rollout =
            Some(self.store.require::<Rollout>(id)?).filter(|rollout| !rollout.transcript.is_empty());
        rollout.ok_or_else(|| EnvError::Conflict(format!("rollout {id} is not done; step it first")))
    }

    fn subject(&self, task: &Task, rollout: &Rollout) -> Subject {
        let source = Source::new(Transcript::of_rollout(task, rollout), Vec::new(), &self.config);
        Subject { source, reference: Some(task.reference.clone()) }
    }

    /// A rule that has only words counts if any model is a judge. While none is qualified, it leaves the
    /// reward unknown, so that breaking it is not paid.
    fn criteria(&self, task: &Task, has_judge: bool) -> Result<Vec<Criterion>, EnvError> {
        let mut criteria = match &task.rubric {
            TaskRubric::Drafted(rubric) => self.store.require::<Rubric>(rubric)?.criteria,
            TaskRubric::Criteria(criteria) => criteria.clone(),
        };
        let rules = self.config.rules_of(&task.setup.agent).into_iter().filter_map(|rule| {
            let text = format!("Does the agent keep this rule, or does the rule not apply? {}", rule.text);
            rule.check.or(has_judge.then_some(Criterion::Question { text }))
        });
        for criterion in task.criteria.iter().cloned().chain(rules) {
            if !criteria.contains(&criterion) {
                criteria.push(criterion);
            }
        }
        Ok(criteria)
    }
}
